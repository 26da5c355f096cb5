import sys
from pathlib import Path

import pytest

from tests.support.files import ROOT

KERNELS = """
import os, numpy as np, pytest, verify

def exact(x):
    return np.cumsum(x, -1, np.float64).astype(np.float32)

def serial(x):
    return np.cumsum(x, -1)

def check(seed=1, kernel=exact):
    x = np.random.default_rng(seed).normal(size=(64, 64)).astype(np.float32)
    return verify.assert_accurate(verify.Scan(x), kernel, probes=False, backend="cpu", budget=1)
"""


@pytest.fixture
def suite(pytester, monkeypatch, capsys):
    """Writes a file of tests, if it is given one, and runs pytest."""
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    # pytester would forget the modules that a run imports, and Numba cannot be imported twice.
    monkeypatch.setattr("_pytest.pytester.SysModulesSnapshot.restore", lambda _: None)

    def run(*arguments, apart=False, **files):
        for name, tests in files.items():
            Path(f"{name}.py").write_text(KERNELS + tests)
        how = pytester.runpytest_subprocess if apart else pytester.runpytest_inprocess
        try:
            return how("-p", "pytest_verify_numerics", "-p", "no:cacheprovider", *arguments)
        finally:
            capsys.readouterr()
            for name in ("pytest_verify_numerics", "test_a", "test_b"):
                sys.modules.pop(name, None)

    return run
