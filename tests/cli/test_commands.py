import os
import subprocess
import sys
from pathlib import Path

import msgspec
import numpy as np
import pytest

from tests.support.files import ROOT
from verify import backends
from verify.checking import pipeline
from verify.checking.certificate import Certificate
from verify.errors import CannotRunError
from verify.operations.filter.plan.record import FilterPlan


def process(*arguments, **streams):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
    return subprocess.Popen([sys.executable, *arguments], cwd=ROOT, text=True, **streams)


def test_list_imports_nothing_heavy():
    out, imports = process("-X", "importtime", "-m", "verify", "list").communicate()
    assert [line.split()[0] for line in out.splitlines()].count("ring-1m-q4") == 1
    assert "typer" in imports
    assert not any(library in imports for library in ("numpy", "numba", "flint"))


def test_plan_shows_every_bound_and_the_total(verify):
    plan = verify("plan", "ring-10k-q4", "--json").json["plan"]
    names = {"norm", "crouzeix-palencia", "crouzeix", "power"}
    tried = {(bound["name"], bound["balanced"]) for bound in plan["bounds"]}
    assert tried == {(name, balanced) for name in names for balanced in (False, True)}
    assert plan["degree"] == min(bound["degree"] for bound in plan["bounds"])
    parts = [plan[part] for part in ("truncation", "encoding", "rounding", "underflow")]
    assert min(parts) > 0
    assert plan["total"] == pytest.approx(sum(parts), rel=1e-12, abs=0)
    assert "degree 15 of 48: the power bound" in verify("plan", "ring-10k-q4").out


def test_json_is_the_certificate_alone(verify, case):
    ran = verify(
        "case", case(), "--json", "--backend", "cpu", "--kernel", "compensated", "--rows", "1"
    )
    certificate = msgspec.json.decode(ran.out, type=Certificate[FilterPlan])
    assert (ran.status, ran.err, certificate.format) == (0, "", 2)
    assert (certificate.backend, certificate.kernel) == ("cpu", "compensated")
    assert certificate.outputs[0].audit.rows == [1]


def test_the_summary_fits_one_screen_however_many_outputs(verify, case):
    ran = verify("case", case(direction='"e.mtx"', theta=list(range(20))))
    lines = ran.out.splitlines()
    assert lines[0].startswith("PASS")
    assert "and 34 outputs" in ran.out
    assert len(lines) <= 24
    assert max(map(len, lines)) <= 100


@pytest.mark.parametrize(
    ("saved", "status", "words"),
    [
        ([[3.5, 6], [7.5, 10]], 0, "PASS"),
        ([[3.5, 6], [7.5 + 1e-12, 10]], 1, "FAIL: row 1, column 0 is off"),
        ([[3.5, np.nan], [7.5, 10]], 1, "FAIL: row 0, column 1 is NaN"),
        ([3.5, 6, 7.5, 10], 1, "has the shape (4,), not (2, 2)"),
    ],
)
def test_a_saved_output(verify, case, saved, status, words):
    np.save("y.npy", saved)
    ran = verify("case", case(), "--output", "y.npy")
    assert ran.status == status
    assert words in ran.out
    assert (
        verify("case", case(output='["y.npy"]'), "--json").json["verdict"]
        == ("pass", "fail")[status]
    )


def test_overflow_exits_3_and_says_so(verify, case):
    file = case(coefficients=[1] * 700)
    ran = verify("case", file)
    assert ran.status == 3
    assert ran.out.startswith("UNDECIDED: the powers of the operator overflow")
    assert verify("case", file, "--json").json["outputs"][0]["frobenius"][1] is None
    assert "overflow" in verify("plan", file).out


def test_rows(verify):
    ran = verify("case", "ring-10k-q4", "--rows", "0:3, 500,9998:,2", "--json")
    assert ran.json["outputs"][0]["audit"]["rows"] == [0, 1, 2, 500, 9998, 9999]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["case", "ring-1m-q5"], "did you mean 'ring-1m-q4'"),
        (["case", "gone.toml"], "gone.toml: No such file"),
        (["case"], "CASE"),
        (["cas"], "cas"),
        (["case", "case.toml", "--nope"], "--nope"),
        (["case", "case.toml", "--backend", "tpu"], "tpu"),
        (["case", "case.toml", "--kernel", "fast"], "unknown kernel"),
        (
            ["case", "case.toml", "--kernel", "scipy", "--backend", "cuda"],
            "only with --backend cpu",
        ),
        (["case", "case.toml", "--rows", "2"], "past the last row"),
        (["case", "case.toml", "--rows", "1:1"], "holds no row"),
        (["case", "case.toml", "--rows", "0-1"], "a range like 0:16"),
        (["case", "case.toml", "--save", "x.npy"], "would be lost"),
        (["case", "case.toml", "--save", "a.mtx"], "must end in .npy"),
        (["case", "case.toml", "--save", "gone/y.npy"], "No such file"),
        (["case", "case.toml", "--save", "y.npy", "--save", "z.npy"], "2 given for 1 output"),
        (["case", "case.toml", "--output", "x.npy", "--kernel", "fma"], "not both"),
        (["case", "case.toml", "--output", "case.toml"], "case.toml: "),
    ],
)
def test_bad_usage_exits_2_and_changes_nothing(verify, case, arguments, cause):
    case()
    before = {path: path.read_bytes() for path in Path().iterdir()}
    plain, strict = verify(*arguments), verify(*arguments, "--json")
    assert (plain.status, plain.out, plain.err.count("\n")) == (2, "", 1)
    assert cause in plain.err
    assert (strict.status, list(strict.json)) == (2, ["error"])
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_missing_gpu_exits_4_only_if_it_was_asked_for(verify, case, monkeypatch):
    def absent():
        raise CannotRunError("no GPU: unplugged")

    monkeypatch.setattr(backends, "open_cuda", absent)
    ran = verify("case", case(), "--backend", "cuda", "--json")
    assert (ran.status, ran.json) == (4, {"error": "no GPU: unplugged"})
    assert verify("case", case(), "--json").json["backend"] == "cpu"


@pytest.mark.parametrize("error", [MemoryError, ZeroDivisionError])
def test_a_crash_exits_4_and_never_1(verify, case, monkeypatch, error):
    def crash(*_):
        raise error

    monkeypatch.setattr(pipeline, "certify", crash)
    ran = verify("case", case(), "--json")
    assert (ran.status, list(ran.json)) == (4, ["error"])


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_closed_pipe_keeps_the_status_and_a_full_disk_is_4():
    reader, writer = os.pipe()
    os.close(reader)
    with Path("/dev/full").open("w") as full:
        assert [process("-m", "verify", "list", stdout=to).wait() for to in (writer, full)] == [
            0,
            4,
        ]
    os.close(writer)


def test_a_name_stays_text(verify, case):
    name = "[red]\x1b[2J\nPASS é.toml"
    Path(case()).rename(name)
    assert "[red]\\x1b[2J\\nPASS é.toml" in verify("case", name).out
    assert verify("case", name, "--json").json["case"] == name


@pytest.mark.long
def test_progress_is_drawn_on_a_terminal_only():
    pty = pytest.importorskip("pty")
    command = ("-m", "verify", "case", "ring-10k-q4", "--json")
    out, err = process(*command).communicate()
    assert err == ""
    screen, terminal = pty.openpty()
    child = process(*command, stderr=terminal, env=os.environ | {"TERM": "xterm"})
    os.close(terminal)
    drawn = b""
    with pytest.raises(OSError):  # Which is how a terminal ends.
        while True:
            drawn += os.read(screen, 4096) or os.read(-1, 1)
    os.close(screen)
    assert b"Enclosing every element" in drawn
    assert child.communicate()[0] == out


def test_doctor(verify):
    ran = verify("doctor")
    assert ran.status == 0
    assert "self-tests passed: FMA, no contraction, rounding, subnormals" in ran.out
    assert verify("doctor", "--json").json["versions"]["numpy"] == np.__version__
