"""An operation of another package is checked, certified, gated and reported."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.support import toy
from verify import InputError, check, load
from verify.errors import DefectError
from verify.numerics.formats import FLOAT8_E4M3FN, FLOAT32, TF32, Arithmetic

KERNEL = "def project(x, w):\n    y = x.astype('f4') @ w.astype('f4')\n    {}\n    return y\n"


@pytest.fixture
def kernel(monkeypatch):
    """Installs the operation and writes its case. Returns a function that rewrites the kernel."""
    Path("site/toy-1.dist-info").mkdir(parents=True)
    Path("site/toy-1.dist-info/METADATA").write_text("Name: toy\nVersion: 1\n")
    entry = "[verify.operations]\nprojection = toy_projection:OPERATION\n"
    Path("site/toy-1.dist-info/entry_points.txt").write_text(entry)
    shutil.copy(toy.__file__, "site/toy_projection.py")
    monkeypatch.syspath_prepend(Path("site").resolve())
    random = np.random.default_rng(0)
    np.save("x.npy", random.normal(size=(2, 3, 5, 400)))
    np.save("w.npy", random.normal(size=(400, 96)))
    keys = 'operation = "projection"\nx = "x.npy"\nw = "w.npy"\nkernel = "mine.py:project"\n'
    Path("case.toml").write_text(keys)
    return lambda line="pass": Path("mine.py").write_text(KERNEL.format(line))


@pytest.mark.workers
def test_it_is_checked_certified_gated_and_reported(verify, kernel):
    kernel()
    assert verify("case", "case.toml").status == 0
    assert verify("certify", "case.toml", "--out=packet").status == 0
    assert verify("gate", "packet").status == verify("report", "packet", "--out=a.html").status == 0
    assert "2 \N{MULTIPLICATION SIGN} 3" in Path("a.html").read_text("utf-8")
    replayed = verify("replay", "packet", "--json").json  # It cannot recompute this truth.
    assert (replayed["damaged"], replayed["verdict"]) == (False, "undecided")

    kernel("y[1, 2, :, 64:] += 1")
    summary = verify("case", "case.toml").out
    assert summary.startswith("FAIL: batch 1, head 2, token ")
    assert "along head, at position 2" in summary and "positions 64 to 95 (the last)" in summary
    assert verify("certify", "case.toml", "--out=failed").status == 1
    assert not verify("report", "failed", "--replay", "--out=a.html", "--json").json["damaged"]
    assert "<th>Head</th>" in Path("a.html").read_text("utf-8")

    kernel("y += 0.002")
    (gated,) = verify("gate", "packet", "--json").json["cases"]
    assert (gated["causes"][0]["cause"], gated["causes"][0]["red"]) == ("suspect", True)


def test_a_saved_output_is_certified(verify, kernel):
    kernel()
    assert verify("case", "case.toml", "--save=y.npy").status == 0
    text = Path("case.toml").read_text().replace('kernel = "mine.py:project"', 'output = "y.npy"')
    Path("case.toml").write_text(text)
    assert verify("certify", "case.toml", "--out=packet").status == 0


def test_a_scalar_is_handed_over_and_defines_the_case(kernel, monkeypatch):
    monkeypatch.setattr("toy_projection.Projection.scalars", {"gain": 1.0})

    def project(x, w, gain):
        return x.astype("f4") @ w.astype("f4") * np.float32(gain)

    certificate = check(load("case.toml"), project, backend="cpu")
    assert (certificate.verdict, certificate.settings["gain"]) == ("pass", "1.0")


def test_a_declaration_that_cannot_be_judged_gets_no_verdict(kernel, monkeypatch):
    y = load("case.toml")._case.problem.outputs[0]
    monkeypatch.setattr("toy_projection.Projection.outputs", [y._replace(shape=(2, 96), axes=())])
    with pytest.raises(DefectError, match="one shape and arithmetic"):
        check(load("case.toml"), np.ones((2, 96)), backend="cpu")
    in_tf32 = y._replace(arithmetic=Arithmetic(TF32))
    monkeypatch.setattr("toy_projection.Projection.outputs", [in_tf32])
    with pytest.raises(InputError, match="TF32 cannot be judged"):
        load("case.toml")


def test_a_result_in_8_bits_is_judged(kernel, monkeypatch):
    np.save("x.npy", np.eye(2).reshape(1, 1, 2, 2))
    np.save("w.npy", [[1.0, 2.0], [3.0, 4.0]])
    y = load("case.toml")._case.problem.outputs[0]
    in_fp8 = y._replace(arithmetic=Arithmetic(FLOAT8_E4M3FN, FLOAT32))
    monkeypatch.setattr("toy_projection.Projection.outputs", [in_fp8])
    for last, verdict in ((4, "pass"), (5, "fail")):
        result = np.array([[[[1, 2], [3, last]]]], FLOAT8_E4M3FN.dtype)
        (output,) = check(load("case.toml"), result, backend="cpu").outputs
        assert (output.dtype, output.verdict) == ("float8_e4m3fn", verdict)
