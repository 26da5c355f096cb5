import json
import shutil
from pathlib import Path

import pytest

from tests.support.files import ROOT
from tests.support.packets import TWO_TESTS, contents, manifest_of

CERTIFY = "--verify-certify=packet"
NAMES = ["test_a.py::test_one", "test_a.py::test_one (check 2)", "test_a.py::test_two"]


def names():
    return [entry["case"] for entry in manifest_of("packet")["entries"]]


def test_a_run_is_a_packet_that_replays_and_reports(suite, verify):
    assert suite(CERTIFY, test_a=TWO_TESTS).ret == 0
    assert names() == NAMES
    for options in ([], ["--full"]):
        found = verify("replay", "packet", "--json", *options).json
        assert found["verdict"] == "pass" and all(c["rows"] for c in found["certificates"])
    assert verify("report", "packet", "--out=page.html").status == 0
    assert NAMES[1] in Path("page.html").read_text()
    assert not list(Path().glob("verify-*"))

    before = contents("packet")
    assert "pytest --verify-gate=packet" in verify("gate", "packet").err
    assert "would be lost" in verify("certify", "scan-width-1-f16", "--out=packet").err
    assert contents("packet") == before


@pytest.mark.long
def test_a_partial_run_keeps_the_rest_and_a_whole_one_drops_what_is_gone(suite, verify):
    suite(CERTIFY, test_a=TWO_TESTS, test_b="\ndef test_far(): check()\n")
    whole = [*NAMES, "test_b.py::test_far"]
    broken = "\ndef test_one(): check(); 1 / 0\ndef test_two(): pytest.skip()\n"
    for arguments, files in [
        (["-k", "two"], {}),
        (["test_a.py::test_two"], {}),
        (["-k", "nothing"], {}),
        (["--collect-only"], {}),
        ([], {"test_a": broken}),
        (["--continue-on-collection-errors"], {"test_a": "\n1 / 0"}),
        ([], {"test_a": "\npytest.importorskip('no_such_library')"}),
        (["-k", "far"], {"test_a": "\ndef test_one(): check()\n"}),
    ]:
        suite(CERTIFY, *arguments, **files)
        assert names() == whole
    assert not verify("replay", "packet", "--json").json["damaged"]
    Path("test_b.py").unlink()
    suite(CERTIFY).stdout.fnmatch_lines(["dropped*test_two"])
    assert names() == NAMES[:1]
    assert len(contents("packet")) == 4


def test_a_run_with_no_check_leaves_no_folder(suite):
    suite(CERTIFY, test_a="\ndef test_it(): pass").stdout.fnmatch_lines(["No test made a check*"])
    assert not Path("packet").exists()


def test_a_check_in_a_fixture_is_left_out_and_counted(suite):
    tests = "\n@pytest.fixture(scope='module')\ndef own(): check()\ndef test_it(own): check(2)"
    suite(CERTIFY, test_a=tests).stdout.fnmatch_lines(["*leaves out 1 check made in fixtures*"])
    assert names() == ["test_a.py::test_it"]


def test_a_folder_of_something_else_is_refused_untouched(suite):
    suite("--verify-certify=other", test_b="\ndef test_far(): check()\n")
    Path("test_b.py").unlink()
    shutil.copytree(ROOT / "tests/stored/format-1/scan-packet", "cases")
    Path("mine").mkdir()
    Path("mine/notes.txt").write_text("mine")
    for folder, why in [("other", "none of its tests"), ("cases", "case files"), ("mine", "")]:
        before = contents(folder)
        for option in ("certify", "gate"):
            ran = suite(f"--verify-{option}={folder}", test_a=TWO_TESTS)
            assert ran.ret == pytest.ExitCode.USAGE_ERROR and why in ran.stderr.str()
        assert contents(folder) == before


def test_a_plain_run_leaves_only_what_did_not_pass(suite):
    assert suite(test_a=TWO_TESTS).ret == 0
    assert not list(Path().glob("verify-*"))
    assert suite(test_a=TWO_TESTS.replace("check(2)", "check(2, lambda x: x)")).ret == 1
    (kept,) = Path("verify-certificates").iterdir()
    assert json.loads(kept.read_text())["test"] == NAMES[1]
    assert suite(test_a=TWO_TESTS).ret == 0
    assert not list(Path().glob("verify-*"))


@pytest.mark.long
def test_xdist_makes_the_same_packet_and_a_killed_run_changes_none(suite, verify):
    suite(CERTIFY, test_a=TWO_TESTS)
    before = contents("packet")
    xdist = ["-p", "xdist", "-n2"]
    assert suite("--verify-certify=shared", *xdist, apart=True).ret == 0
    assert contents("shared") == before

    fatal = "\ndef test_one(): check(4)\ndef test_two(): os._exit(9)\n"
    assert suite(CERTIFY, test_a=fatal, apart=True).ret == 9
    assert contents("packet").items() >= before.items()
    assert verify("replay", "packet").status == 0

    crashed = suite("--verify-gate=packet", *xdist, "-k", "two", apart=True)
    crashed.stdout.fnmatch_lines(["RED: 1 of 1*", "*stopped or crashed*"])

    changed = "\ndef test_one(): check(1, serial); check(2)\n"
    gated = suite("--verify-gate=packet", *xdist, test_a=changed, apart=True)
    gated.assert_outcomes(failed=1)
    gated.stdout.fnmatch_lines(["RED: 2 of 3*", "*accuracy:*", "*there is no such test*"])


@pytest.mark.long
def test_every_kind_of_check_replays(suite, verify):
    pytest.importorskip("torch")
    tests = """
import torch

def fma(A, X):
    return X + A @ X / 2

def test_all():
    torch.manual_seed(0)
    x, a = torch.randn(8, 40), np.eye(8)[::-1] / 3
    norm = torch.nn.LayerNorm(40)
    verify.assert_accurate(verify.Reference(norm, (x,), backward=True), norm)
    verify.assert_accurate(verify.Reference(torch.tanh, (x,)), x.tanh())
    verify.assert_accurate(verify.Softmax(x), lambda x: x.softmax(-1), probes=False)
    verify.assert_accurate(verify.Scan(x), x.cumsum(-1))
    problem = verify.Filter(a, x.double().numpy(), ["1", "1/2"])
    for kernel in (fma, "fma"):
        verify.assert_accurate(problem, kernel, probes=False)
    assert verify.check(verify.Reference(torch.tanh, (x,)), x[:1]).verdict == "fail"
"""
    assert suite(CERTIFY, test_a=tests).ret == 0
    found = verify("replay", "packet", "--json").json
    assert not found["damaged"]
    assert [bool(c["rows"]) for c in found["certificates"]] == [True] * 6 + [False]
    assert suite("--verify-gate=packet", "--verify-fail-on=bits").ret == 0
