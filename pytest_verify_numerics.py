"""The pytest plug-in: lists the checks after the run, and keeps those that did not pass.

Every run of pytest imports this module, so it asks nothing of pytest that 6.2 lacks. It lies
outside the package, and imports that only for a check or a packet, because a suite may have a
module of its own named `verify`.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import re
import zlib
from collections import defaultdict
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from verify.checking.case import Case
    from verify.checking.certificate import Certificate
    from verify.checking.checked import Checked
    from verify.evidence.suite.plugin import PacketPlugin

_PROPERTY = "verify-certificate"
_FOLDER = "verify-certificates"
_PACKETS = ("verify_certify", "verify_gate")  # Options, and the plug-ins that serve them.
_OF_THE_GATE = ("verify_allow", "verify_fail_on", "verify_json")

# The running test, with the numbers for its certificates. A test may itself run pytest.
_running: list[tuple[pytest.Item, Iterator[int]]] = []


def pytest_addoption(parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
    if pluginmanager.is_blocked("verify"):
        return
    add = parser.getgroup("verify").addoption
    add("--verify-certify", metavar="DIR", help="Write the run's checks as a packet.")
    add("--verify-gate", metavar="DIR", help="Fail a test whose checks fall short of the packet's.")
    for option, colour in (("--verify-allow", "green"), ("--verify-fail-on", "red")):
        text = f"Make this cause {colour} in the gate."
        add(option, metavar="CAUSE", action="append", default=[], help=text)
    add("--verify-json", metavar="FILE", help="Write the gate's outcome, for `verify report`.")
    text = f"Keep every certificate here (default: only those that do not pass, in {_FOLDER})."
    add("--verify-dir", metavar="DIR", help=text)
    parser.addini("verify_dir", text, default="")


@pytest.hookimpl(tryfirst=True)
def pytest_sessionstart(session: pytest.Session) -> None:
    config = session.config
    certify, gate = (
        None if (given := config.getoption(name, None)) is None else _located(config, given)
        for name in _PACKETS
    )
    if not gate and any(config.getoption(name, None) for name in _OF_THE_GATE):
        raise pytest.UsageError("--verify-allow, -fail-on and -json are options of --verify-gate")
    if certify and gate and certify.resolve() == gate.resolve():
        raise pytest.UsageError("a gate never writes to its baseline; certify in another run")
    if not (certify or gate):
        return
    from verify.errors import VerifyError
    from verify.evidence.suite.census import Census
    from verify.evidence.suite.certifying import Certifying
    from verify.evidence.suite.gating import Gating
    from verify.text import printable

    config.pluginmanager.register(census := Census(config))
    try:
        if gate:
            config.pluginmanager.register(Gating(config, gate, census), "verify_gate")
        if certify:
            config.pluginmanager.register(Certifying(config, certify, census), "verify_certify")
    except VerifyError as error:
        raise pytest.UsageError(printable(str(error))) from None


def _located(config: pytest.Config, given: str) -> Path:
    if not given:
        raise pytest.UsageError("the packet's folder has an empty name")
    return config.invocation_params.dir / Path(given).expanduser()


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, object, None]:
    _running.append((item, itertools.count(1)))
    try:
        yield
    finally:
        _running.pop()


def packets() -> list[PacketPlugin[Any]]:
    """Those for which a check that is made now is bound."""
    found = map(_running[-1][0].config.pluginmanager.get_plugin, _PACKETS) if _running else ()
    return [plugin for plugin in found if plugin and plugin.is_following]


def keep(case: Case, checked: Checked) -> Certificate[Any]:
    """The row travels as a property of the test, and so reaches the terminal under xdist too."""
    from verify.checking.certificate import check_name, largest_ratio
    from verify.text import upper

    if not _running or _running[-1][0].config.pluginmanager.is_blocked("verify"):
        return checked.certificate
    item, number = _running[-1][0], next(_running[-1][1])
    certificate = checked.amended(test=check_name(item.nodeid, number)).certificate
    is_saved = _save(certificate, item, number)
    for plugin in (following := packets()):
        plugin.add(case, checked)

    def largest(name: str) -> str:
        ends = [getattr(output, name)[1] for output in certificate.outputs]
        return upper(None if None in ends else max(ends)) if ends else ""

    figures = [largest_ratio(certificate), largest("relative"), largest("max_ulp")]
    row = [certificate.verdict, *figures, is_saved, bool(following)]
    item.user_properties.append((_PROPERTY, row))
    return certificate


def _folder(config: pytest.Config) -> tuple[Path, bool]:
    """With whether the user named it."""
    if given := config.getoption("verify_dir"):
        return config.invocation_params.dir / given, True
    given = config.getini("verify_dir")
    return config.rootpath / (given or _FOLDER), bool(given)


def _save(certificate: Certificate[Any], item: pytest.Item, number: int) -> bool:
    """A test's first check clears away what its last run left."""
    from verify.errors import within

    folder, is_named = _folder(item.config)
    checksum = zlib.crc32(item.nodeid.encode("utf-8", "replace"))
    name = re.sub(r"[^A-Za-z0-9_]+", "-", item.nodeid)[-120:].strip("-") + f".{checksum:08x}"
    with within(folder):
        own = _listed(item.config, folder)[name]
        while number == 1 and own:
            own.pop().unlink(missing_ok=True)
        if is_saved := is_named or certificate.verdict != "pass":
            folder.mkdir(parents=True, exist_ok=True)
            own.append(path := folder / f"{name}.{number}.json")
            path.write_text(certificate.to_json() + "\n", encoding="ascii")
    return is_saved


@functools.cache
def _listed(run: pytest.Config, folder: Path) -> defaultdict[str, list[Path]]:
    """Its certificates, by test. A run lists them once, since they may be thousands."""
    found = defaultdict(list)
    for path in folder.glob("*.*.json"):
        found[path.name.rsplit(".", 2)[0]].append(path)
    return found


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    found = [
        (report.nodeid, entry[1])
        for reports in terminalreporter.stats.values()
        for report in reports
        if getattr(report, "when", None) == "teardown"
        for entry in getattr(report, "user_properties", ())  # A suite may put anything there.
        if isinstance(entry, tuple) and entry[:1] == (_PROPERTY,)
    ]
    if not found:
        return
    from verify.text import columns, counted, printable

    table = [["verdict", "error/allowance", "relative error", "max ulp", "test"]]
    table += [[*row[:-2], test] for test, row in sorted(found, key=lambda pair: pair[0])]
    lines, config = columns(table), terminalreporter.config
    folder, is_named = _folder(config)
    if saved := sum(row[-2] for _, row in found):
        lines.append(f"{counted(saved, 'certificate')} in {folder}, for `verify report`")
    elif not is_named:
        with contextlib.suppress(OSError):  # It is absent, or has other tests' certificates.
            folder.rmdir()
    outside = sum(not row[-1] for _, row in found)
    if outside and any(map(config.pluginmanager.get_plugin, _PACKETS)):
        count = counted(outside, "check")
        lines.append(f"A packet leaves out {count} made in fixtures; make each inside a test.")
    terminalreporter.section("verify")
    for line in lines:
        terminalreporter.line(printable(line))
