import json

PLUGIN = ("-p", "no:verify", "-p", "verify.pytest_plugin")


def test_certificates_are_kept_and_listed(pytester):
    pytester.makepyfile(
        """
        import pytest, verify

        @pytest.mark.parametrize("y", [3.0, 4.0], ids=["../../right", "wrong"])
        def test_it(y):
            problem = verify.Filter([[2]], [1], [1, 1])
            verify.check(problem, "fma")
            verify.assert_accurate(problem, [y])
        """
    )
    result = pytester.runpytest_subprocess(*PLUGIN, "--verify-dir=kept", "--junitxml=junit.xml")
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.re_match_lines(
        [r"=+ verify =+", r"pass .*right", r"fail .*wrong", "4 certificates in"]
    )
    verdicts = [
        json.loads(path.read_text())["verdict"] for path in pytester.path.glob("kept/*.json")
    ]
    assert sorted(verdicts) == ["fail", "pass", "pass", "pass"]


def test_an_unrelated_run_pays_nothing(pytester):
    pytester.makepyfile(
        """
        import sys

        def test_it():
            ours = {name for name in sys.modules if name.split(".")[0] == "verify"}
            assert ours == {"verify", "verify.observers", "verify.pytest_plugin"}
            assert not {"scipy", "numba", "msgspec"} & sys.modules.keys()
        """
    )
    result = pytester.runpytest_subprocess(*PLUGIN)
    result.assert_outcomes(passed=1)
    result.stdout.no_re_match_line(r"=+ verify =+")
    assert not list(pytester.path.glob("verify-*"))
