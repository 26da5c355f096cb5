"""The pytest plug-in: keeps each test's certificates in a folder, and lists them after the run.

Every run of pytest imports this module, so it asks nothing of pytest that 6.2 lacks. It lies
outside the package, and imports that only once there is a certificate, because a suite may have a
module of its own named `verify`.
"""

from __future__ import annotations

import itertools
import re
import zlib
from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from verify.checking.certificate import Certificate

_PROPERTY = "verify-certificate"
_FOLDER = "verify-certificates"

# The running test, with the numbers for its certificates. A test may itself run pytest.
_running: list[tuple[pytest.Item, Iterator[int]]] = []


def pytest_addoption(parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
    if pluginmanager.is_blocked("verify"):
        return
    text = f"The folder for the certificates of verify.check (default: {_FOLDER})."
    parser.getgroup("verify").addoption("--verify-dir", metavar="DIR", help=text)
    parser.addini("verify_dir", text, default=_FOLDER)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, object, None]:
    _running.append((item, itertools.count(1)))
    try:
        yield
    finally:
        _running.pop()


def keep(certificate: Certificate[Any]) -> None:
    """The row travels as a property of the test, and so reaches the terminal under xdist too."""
    from verify.checking.certificate import error_over_limit
    from verify.errors import within
    from verify.text import upper

    if not _running:
        return
    item, numbers = _running[-1]
    config = item.config
    if config.pluginmanager.is_blocked("verify"):
        return
    given = config.getoption("verify_dir")
    folder = (
        config.invocation_params.dir / given
        if given
        else config.rootpath / config.getini("verify_dir")
    )
    checksum = zlib.crc32(item.nodeid.encode("utf-8", "replace"))
    name = re.sub(r"[^A-Za-z0-9_]+", "-", item.nodeid)[-120:].strip("-")
    path = folder / f"{name}.{checksum:08x}.{next(numbers)}.json"
    with within(folder):
        folder.mkdir(parents=True, exist_ok=True)
        path.write_text(certificate.to_json() + "\n", encoding="ascii")

    def largest(name: str) -> str:
        ends = [getattr(output, name)[1] for output in certificate.outputs]
        return upper(None if None in ends else max(ends)) if ends else ""

    ratios = [error_over_limit(output, certificate.accept) for output in certificate.outputs]
    figures = [upper(max(ratios)) if ratios else "", largest("relative"), largest("max_ulp")]
    item.user_properties.append((_PROPERTY, [certificate.verdict, *figures, str(folder)]))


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
    table += [[*row[:-1], test] for test, row in sorted(found, key=lambda pair: pair[0])]
    terminalreporter.section("verify")
    for line in [*columns(table), f"{counted(len(found), 'certificate')} in {found[0][1][-1]}"]:
        terminalreporter.line(printable(line))
