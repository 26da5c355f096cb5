"""A write that fails for want of space exits 4, names the user's file, and leaves no half of it."""

import contextlib
import errno
import os
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.io

from tests.support.kernels import horner
from tests.support.packets import in_this_process
from verify import CannotRunError, InputError, check, load
from verify.errors import within
from verify.numerics import jit
from verify.runtime.local import Local

resource = pytest.importorskip("resource")


@pytest.fixture(autouse=True)
def _no_bytecode(monkeypatch):
    """Under a limit, Python would keep a .pyc file that is cut short."""
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")


@contextlib.contextmanager
def files_limited_to(size):
    """A longer write fails in the system call, as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize(
    ("code", "kind"),
    [
        (errno.ENOSPC, CannotRunError),
        (errno.EDQUOT, CannotRunError),
        (errno.EIO, CannotRunError),
        (errno.ENOENT, InputError),
        (errno.EACCES, InputError),
    ],
)
def test_only_a_fault_of_the_path_is_bad_input(code, kind):
    with pytest.raises(kind, match=f"^y.npy: {os.strerror(code)}$"), within("y.npy"):
        raise OSError(code, os.strerror(code), "a draft")


@pytest.mark.parametrize(
    ("arguments", "size", "name"),
    [
        ("case case.toml --backend cpu --save y.npy", 200, "--save y.npy"),
        ("export case.toml out", 200, "out/X.npy"),
        ("export case.toml out", 2000, "out/A.mtx"),
        ("certify case.toml --backend cpu --out other", 200, "other: cannot write the packet"),
        ("gate packet --junit gate.xml", 20, "gate.xml"),
        ("gate packet --markdown gate.md", 20, "gate.md"),
        ("report packet --out page.html", 200, "--out page.html"),
    ],
)
def test_each_command_names_its_file(verify, dense, monkeypatch, arguments, size, name):
    monkeypatch.setattr(Local, "run", in_this_process)
    assert verify("certify", dense(), "--backend", "cpu", "--out", "packet").status == 0
    Path("y.npy").write_text("an earlier result")
    with files_limited_to(size):
        ran = verify(*arguments.split())
    assert (ran.status, ran.err) == (4, f"error: {name}: File too large\n")
    assert Path("y.npy").read_text() == "an earlier result"
    assert not [*Path().glob("out/*"), *Path().glob("*.html")]


def test_calibrate_names_its_file(verify, monkeypatch):
    monkeypatch.setattr("verify.cli.models.open_backend", lambda _: None)
    tuning = SimpleNamespace(calibrate=lambda *_: bytes(1000))
    monkeypatch.setattr("verify.operations.models.of", lambda _: tuning)
    with files_limited_to(200):
        ran = verify("calibrate", "scan", "--out", "m.json")
    assert (ran.status, ran.err) == (4, "error: --out m.json: File too large\n")
    assert not list(Path().iterdir())


def test_a_matlab_file_that_cannot_be_unpacked_is_not_called_damaged(verify, dense):
    scipy.io.savemat("a.mat", {"A": np.load("a.npy")})
    file = dense(operator='"a.mat"')
    with files_limited_to(200):
        ran = verify("plan", file)
    message = f"error: a.mat: cannot unpack it in {tempfile.gettempdir()}: File too large\n"
    assert (ran.status, ran.err) == (4, message)


def test_a_failed_probe_that_cannot_be_saved_still_fails(dense):
    def wrong_on_other_sizes(A, X, C):
        Y = horner(A, X, C)
        return Y if len(X) == 24 else Y + 1

    problem = load(dense())
    with files_limited_to(100):
        certificate = check(problem, wrong_on_other_sizes, backend="cpu")
    assert certificate.verdict == "fail"
    assert certificate.function.probes.failure.unsaved.endswith("X.npy: File too large")


def _three():
    return 3


def test_machine_code_that_cannot_be_kept_still_runs(tmp_path, monkeypatch):
    monkeypatch.setattr(jit, "_cache", lambda: str(tmp_path))
    with files_limited_to(2000):  # Enough for Numba's index, and not for the code.
        assert jit.compiled(_three)() == 3
    assert not list(tmp_path.rglob("*.nbi"))
    assert jit.compiled(_three)() == 3
    assert list(tmp_path.rglob("*.nbi"))

    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(tempfile, "TemporaryFile", full)  # How Numba tries each folder.
    assert jit.compiled(_three)() == 3
