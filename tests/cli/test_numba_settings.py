"""Numba reads its variables once, so each test has a process of its own."""

import os
import subprocess
import sys

import pytest

from tests.support.files import ROOT

API = """
import verify
try:
    verify.check(verify.Scan([1.0, 2.0]), [1.0, 3.0], backend="cpu")
except verify.CannotRunError as error:
    print(error)
"""


def python(setting, *arguments):
    environment = os.environ | dict([setting.split("=")])
    command = [sys.executable, *arguments]
    return subprocess.run(
        command, cwd=ROOT, env=environment, capture_output=True, text=True, check=False
    )


@pytest.mark.parametrize("setting", ["NUMBA_DISABLE_JIT=1", "NUMBA_NUM_THREADS=0"])
def test_the_command_names_a_setting_that_it_cannot_run_under(setting):
    ran = python(setting, "-m", "verify", "case", "ring-10k-q4")
    assert (ran.returncode, ran.stdout, ran.stderr.count("\n")) == (4, "", 1)
    assert setting.partition("=")[0] in ran.stderr


@pytest.mark.parametrize("setting", ["NUMBA_DISABLE_JIT=1", "NUMBA_NUM_THREADS=-2"])
def test_the_api_raises_cannot_run(setting):
    ran = python(setting, "-c", API)
    assert (ran.returncode, ran.stderr) == (0, "")
    assert setting.partition("=")[0] in ran.stdout


def test_a_count_of_threads_that_would_stall_is_cut():
    script = "from verify.numerics.jit import THREADS; print(THREADS)"
    assert (
        256
        <= int(python("NUMBA_NUM_THREADS=100000", "-c", script).stdout)
        <= max(256, os.cpu_count())
    )
