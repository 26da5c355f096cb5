"""Functions from the command line, where each runs in a child process."""

import inspect
import os
import platform
import shlex
import textwrap
from pathlib import Path

import numpy as np
import pytest

from tests.support.kernels import horner
from tests.support.waiting import has_ended, until


def write(body, head="", name="mine.py"):
    function = "def run(A, X, C):\n" + textwrap.indent(body, "    ")
    source = f"{head}\n\n{inspect.getsource(horner)}\n{function}\n"
    Path(name).write_text(f"import ctypes, os, sys, time\n{source}")
    return f"{name}:run"


@pytest.fixture
def judge(verify, case):
    return lambda kernel, *more: verify(
        "case", case(), "--backend", "cpu", "--kernel", kernel, *more
    )


def test_what_it_prints_stays_out_of_the_certificate(judge):
    ran = judge(
        write("print('hi'); os.write(1, b'there')\nreturn horner(A, X, C)"),
        "--json",
        "--save",
        "y.npy",
    )
    assert (ran.status, ran.json["kernel"]) == (0, "mine.py:run")
    assert ran.json["function"]["repeatable"] is True
    assert np.load("y.npy").tolist() == [[3.5, 6], [7.5, 10]]


def test_a_module_and_a_file_beside_the_case(verify, case, monkeypatch, tmp_path):
    write("return horner(A, X, C)", name="helper.py")
    Path("mine.py").write_text("from helper import run")
    for kernel in ("helper:run", "mine.py:run"):
        monkeypatch.chdir(tmp_path)
        file = Path(case(kernel=f'"{kernel}"', arrays='"numpy"')).resolve()
        monkeypatch.chdir(tmp_path.parent)
        assert verify("case", file, "--no-probes").status == 0


@pytest.mark.parametrize(
    ("body", "head", "reason"),
    [
        ("return 1 / 0", "", "raised ZeroDivisionError: division by zero (mine.py, line 11)"),
        ("sys.exit(0)", "", "raised SystemExit"),
        ("os._exit(0)", "", "ended its process with exit status 0"),
        ("os._exit(1)", "", "ended its process with exit status 1"),
        ("os.kill(os.getpid(), 9)", "", "ended its process with signal 9"),
        ("os.abort()", "", "ended its process with signal 6"),
        ("while True: pass", "", "did not return within the timeout of 2 s"),
        ("pass", "time.sleep(60)", "while it was imported did not return"),
        ("pass", "import absent_module", "raised ModuleNotFoundError"),
        ("assert len(X) == 2\nreturn horner(A, X, C)", "", "--no-probes"),
    ],
)
def test_a_kernel_that_raises_hangs_or_dies_exits_4_with_its_reason(judge, body, head, reason):
    timeout = 2 if "did not return" in reason else 600
    ran = judge(write(body, head), "--timeout", timeout, "--json")
    assert ran.status == 4
    assert reason in ran.json["error"]


def test_a_timeout_stops_what_the_kernel_started(judge):
    body = "if not os.fork(): open('pid', 'w').write(str(os.getpid()))\ntime.sleep(600)"
    assert judge(write(body), "--timeout", 1).status == 4
    until(lambda: has_ended(int(Path("pid").read_text())))


@pytest.mark.parametrize(
    ("kernel", "cause"),
    [
        ("gone.py:run", "gone.py: No such file"),
        ("gone:run", "no module named 'gone'"),
        ("mine.py:rn", "did you mean 'run'"),
        ("mine.py:time", "not a function"),
        ("mine.py:lower", "argument 'a', but this case offers only A, X, C"),
    ],
)
def test_a_kernel_that_cannot_be_found_or_called_exits_2(judge, kernel, cause):
    write("pass", "def lower(a, x): pass")
    ran = judge(kernel)
    assert ran.status == 2
    assert cause in ran.err


def test_only_case_imports_the_kernel(verify, case):
    file = case(kernel='"' + write("pass", "open('imported', 'w')") + '"')
    np.save("y.npy", [[3.5, 6], [7.5, 10]])
    for command in (
        ["plan"],
        ["export", "out"],
        ["faults", "--no-probes"],
        ["case", "--output", "y.npy"],
    ):
        assert verify(command[0], file, *command[1:]).status == 0
    assert not Path("imported").exists()
    assert verify("case", file, "--backend", "cpu").status == 1
    assert Path("imported").exists()


@pytest.mark.long
def test_a_failing_probe_is_shrunk_and_its_printed_command_replays_it(verify, judge):
    name = "my $kernel's.py"
    kernel = write("return horner(A, X, C.swapaxes(1, 2))", name=name)
    assert judge(kernel, "--no-probes").status == 0
    ran = judge(kernel)
    assert ran.status == 1
    assert "shrunk to 1 x 2 input" in ran.out
    assert "likely transposed coefficients" in ran.out
    (line,) = (line for line in ran.out.splitlines() if line.startswith("replay"))
    command = shlex.split(line)[2:]
    assert verify(*command).status == 1
    stamp = Path(name).stat()
    write("return horner(A, X, C.swapaxes(1, 1))", name=name)
    os.utime(name, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    assert verify(*command).status == 0


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the constant is that of x86-64")
def test_a_rounding_mode_that_the_kernel_sets_does_not_reach_the_proof(judge):
    body = "assert ctypes.CDLL(None).fegetround() == 0x800\nreturn horner(A, X, C)"
    assert judge(write(body, "ctypes.CDLL(None).fesetround(0x800)"), "--no-probes").status == 0
