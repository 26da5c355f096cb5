import json
import os
import tomllib

import pytest

from verify.resources import PACKAGE

PROJECT = tomllib.loads((PACKAGE.parent / "pyproject.toml").read_text())["project"]
((NAME, MODULE),) = PROJECT["entry-points"]["pytest11"].items()
PLUGIN = ("-p", NAME)

# Hides what pytest before 7.0 and pluggy before 1.1 lack.
OLD_PYTEST = """
import pytest

for name in ("TerminalReporter", "Parser", "PytestPluginManager", "Config"):
    vars(pytest).pop(name, None)
marker = pytest.hookimpl

def hookimpl(function=None, *, hookwrapper=False, tryfirst=False, trylast=False):
    return marker(function, hookwrapper=hookwrapper, tryfirst=tryfirst, trylast=trylast)

pytest.hookimpl = hookimpl
"""


@pytest.fixture(autouse=True)
def _only_our_entry_point(tmp_path_factory, monkeypatch):
    """As pyproject.toml declares it today, whatever is installed."""
    site = tmp_path_factory.mktemp("site")
    (record := site / "ours-1.dist-info").mkdir()
    (record / "METADATA").write_text("Name: ours\nVersion: 1\n")
    (record / "entry_points.txt").write_text(f"[pytest11]\n{NAME} = {MODULE}\n")
    monkeypatch.setenv("PYTHONPATH", f"{site}{os.pathsep}{PACKAGE.parent}")
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")


@pytest.mark.long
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
            assert not {"verify", "scipy", "numba", "msgspec"} & sys.modules.keys()
        """
    )
    result = pytester.runpytest_subprocess(*PLUGIN)
    result.assert_outcomes(passed=1)
    result.stdout.no_re_match_line(r"=+ verify =+")
    assert not list(pytester.path.glob("verify-*"))


def test_an_old_pytest_loads_the_plugin(pytester):
    pytester.makepyfile(old=OLD_PYTEST, test_it="def test_it(): pass")
    result = pytester.runpytest_subprocess("-p", "old", *PLUGIN, "--verify-dir=kept")
    result.assert_outcomes(passed=1)


def test_a_suite_keeps_its_own_module_plugin_and_fixture_named_verify(pytester):
    pytester.makeconftest("pytest_plugins = ['verify']")
    pytester.makepyfile(
        verify="import pytest\nMINE = 1\n@pytest.fixture\ndef verify(): return 2",
        test_it="from verify import MINE\ndef test_it(verify): assert (MINE, verify) == (1, 2)",
    )
    pytester.runpytest_subprocess(*PLUGIN).assert_outcomes(passed=1)


def test_a_suite_may_record_any_property(pytester):
    pytester.makepyfile("def test_it(request): request.node.user_properties += [7, (1, 2, 3), ()]")
    assert pytester.runpytest_subprocess(*PLUGIN).ret == 0


def test_it_is_turned_off_by_the_packages_name(pytester):
    pytester.makepyfile("""
        import types, pytest_verify_numerics as own

        def test_it():
            assert own.keep(None, types.SimpleNamespace(certificate=7)) == 7
        """)
    pytester.runpytest_subprocess(*PLUGIN, "-p", "no:verify").assert_outcomes(passed=1)
    assert not list(pytester.path.glob("verify-*"))


@pytest.mark.long
def test_a_pass_under_accept_is_listed_and_a_full_disk_is_named(pytester):
    pytester.makepyfile(
        """
        import errno, math, pathlib, pytest, verify

        problem = verify.Filter([[1]], [1], function="exp", t=1, accept={"relative": "1e-9"})

        def test_accept():
            verify.assert_accurate(problem, [math.e * (1 + 2.505e-10)])

        def test_full(monkeypatch):
            def full(*_, **__):
                raise OSError(errno.ENOSPC, "No space")

            monkeypatch.setattr(pathlib.Path, "write_text", full)
            with pytest.raises(verify.CannotRunError, match="verify-certificates: No space"):
                verify.check(problem, [3.0])
        """
    )
    result = pytester.runpytest_subprocess(*PLUGIN)
    result.assert_outcomes(passed=2)
    result.stdout.re_match_lines([r"pass +0.251 +2.51e-10 .*test_accept"])
