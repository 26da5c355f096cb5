import json
from pathlib import Path

import pytest

from tests.support.packets import TWO_TESTS, contents, forge

GATE = "--verify-gate=packet"


@pytest.fixture
def gate(suite):
    assert suite("--verify-certify=packet", test_a=TWO_TESTS).ret == 0

    def run(old="", new="", *arguments):
        before = contents("packet")
        ran = suite(GATE, *arguments, test_a=TWO_TESTS.replace(old, new))
        assert contents("packet") == before
        return ran

    return run


def test_a_less_accurate_kernel_fails_its_test_though_it_passes(gate, suite, verify):
    gate().stdout.fnmatch_lines(["GREEN: 3 certificates, no change"])
    ran = gate("check(2)", "check(2, serial)", "--verify-json=gate.json")
    ran.assert_outcomes(passed=1, failed=1)
    ran.stdout.fnmatch_lines(["RED*test_one (check 2)*", "*accuracy:*", "pytest --verify-cer*"])
    cases = json.loads(Path("gate.json").read_text())["cases"]
    assert [(c["red"], c["certificate"]["verdict"]) for c in cases] == [
        (False, "pass"),
        (True, "pass"),
        (False, "pass"),
    ]
    assert verify("report", "gate.json", "--out=page.html").status == 1
    assert cases[1]["baseline"]["kernel"] == "exact"
    assert suite().ret == suite(GATE, "--verify-allow=accuracy").ret == 0
    assert gate("check(2)", "check(2, lambda x: exact(x))").ret == 0


@pytest.mark.parametrize(
    ("old", "new", "advice"),
    [
        ("check(3)", "check(None)", "*seed it inside the test*"),
        ("; check(2)", "", "*no longer makes this check*"),
        ("check(3)", "pytest.skip()", "*was skipped*"),
        ("def test_two", "@pytest.mark.skip\ndef test_two", "*was skipped*"),
        ("def test_one", "pytest.importorskip('no_such_library')\ndef test_one", "*was skipped*"),
        ("check(3)", "pytest.exit('no GPU', 0)", "*the run stopped*"),
        ("test_two", "test_renamed", "*there is no such test*"),
        ("def test_two(): check(3", "@pytest.mark.xfail\ndef test_two(): check(3, abs", "*outs*"),
    ],
)
def test_what_cannot_be_compared_is_red_with_advice(gate, old, new, advice):
    ran = gate(old, new)
    assert ran.ret == 1
    ran.stdout.fnmatch_lines([advice])


def test_new_and_unselected_checks_are_green_and_counted(gate):
    ran = gate("check(3)", "check(3); check(4)", "-k", "two")
    assert ran.ret == 0
    ran.stdout.fnmatch_lines(["*new (allowed)*", "pytest --verify-certify=packet", "*2 checks*"])
    assert gate("check(3)", "check(3); check(4)", "--verify-fail-on=new").ret == 1
    assert gate("", "", "test_a.py::test_two").ret == 0


def test_a_gate_that_compares_nothing_is_red_whatever_is_allowed(gate):
    assert gate("check(3)", "pytest.skip()", "--verify-allow=missing").ret == 0
    assert gate(": check", ": pytest.skip(); check", "--verify-allow=missing").ret == 1


def test_a_folder_that_its_conftest_skips_is_red(suite):
    Path("gpu").mkdir()
    suite("--verify-certify=packet", test_a=TWO_TESTS, **{"gpu/test_b": TWO_TESTS})
    Path("gpu/conftest.py").write_text("import pytest\npytest.importorskip('no_such_library')")
    ran = suite(GATE)
    assert ran.ret == 1
    ran.stdout.fnmatch_lines(["RED: 3 of 6*", "*was skipped*"])


def test_a_gpu_baseline_needs_a_gpu(gate):
    forge("packet", "certificate", lambda table: table.update(backend="cuda"))
    gate("", "", "--verify-allow=missing").assert_outcomes(passed=1, failed=1)


def test_a_test_may_expect_a_wrong_kernel_to_be_caught(suite):
    tests = "\ndef test_it():\n    with pytest.raises(AssertionError): check(1, abs)\n"
    assert suite("--verify-certify=packet", test_a=tests).ret == suite(GATE).ret == 0
    swallowed = "\ndef test_it():\n    try: check(1, {})\n    except AssertionError: pass\n"
    suite("--verify-certify=packet", test_a=swallowed.format("exact"))
    suite(GATE, test_a=swallowed.format("abs")).assert_outcomes(failed=1)


@pytest.mark.parametrize(
    ("arguments", "why"),
    [
        (["--verify-allow=acuracy"], "did you mean 'accuracy'"),
        (["--verify-certify=./packet"], "never writes to its baseline"),
        (["--verify-json=packet/manifest.json"], "inside the packet"),
        (["--verify-gate=nowhere"], "not a folder"),
    ],
)
def test_bad_options_are_refused_before_any_test(gate, arguments, why):
    ran = gate("", "", *arguments)
    assert ran.ret == pytest.ExitCode.USAGE_ERROR and why in ran.stderr.str()


def test_a_test_that_failed_in_the_baseline_too_is_red(suite):
    assert suite("--verify-certify=packet", test_a="\ndef test_it(): check(1, abs)\n").ret == 1
    suite(GATE).stdout.fnmatch_lines(["RED: 1 of 1 certificate (outside the allowance)"])


def test_ids_that_differ_only_in_how_they_name_the_home_folder_stay_apart(suite):
    tests = "\n@pytest.mark.parametrize('path', ['~/d', os.path.expanduser('~/d')])"
    suite("--verify-certify=packet", test_a=tests + "\ndef test_it(path): check(len(path))\n")
    suite(GATE).stdout.fnmatch_lines(["GREEN: 2 certificates, no change"])
