"""Keeps each test's certificates in a folder, and lists them after the run.

A run that makes no certificate imports no library, writes nothing and prints nothing.
"""

import itertools
import re
import zlib
from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import pytest

from verify import observers

if TYPE_CHECKING:
    from verify.certificate import Certificate

_PROPERTY = "verify-certificate"
_FOLDER = "verify-certificates"


def pytest_addoption(parser: pytest.Parser) -> None:
    text = f"The folder for the certificates of verify.check (default: {_FOLDER})."
    parser.getgroup("verify").addoption("--verify-dir", metavar="DIR", help=text)
    parser.addini("verify_dir", text, default=_FOLDER)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, object, object]:
    numbers = itertools.count(1)
    observers.listeners.append(lambda certificate: _keep(item, next(numbers), certificate))
    try:
        return (yield)
    finally:
        observers.listeners.pop()


def _keep(item: pytest.Item, number: int, certificate: "Certificate[Any]") -> None:
    """The row travels as a property of the test, and so reaches the terminal under xdist too."""
    from verify.text import upper

    config = item.config
    given = config.getoption("verify_dir")
    folder = (
        config.invocation_params.dir / given
        if given
        else config.rootpath / config.getini("verify_dir")
    )
    checksum = zlib.crc32(item.nodeid.encode("utf-8", "replace"))
    name = re.sub(r"[^A-Za-z0-9_]+", "-", item.nodeid)[-120:].strip("-")
    path = folder / f"{name}.{checksum:08x}.{number}.json"
    folder.mkdir(parents=True, exist_ok=True)
    path.write_text(certificate.to_json() + "\n", encoding="ascii")

    def largest(name: str) -> str:
        ends = [getattr(output, name)[1] for output in certificate.outputs]
        return upper(None if None in ends else max(ends)) if ends else ""

    figures = map(largest, ("error_over_allowance", "relative", "max_ulp"))
    item.user_properties.append((_PROPERTY, [certificate.verdict, *figures, str(folder)]))


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    found = [
        (report.nodeid, row)
        for reports in terminalreporter.stats.values()
        for report in reports
        if getattr(report, "when", None) == "teardown"
        for name, row in report.user_properties
        if name == _PROPERTY
    ]
    if not found:
        return
    from verify.text import columns, counted, printable

    table = [["verdict", "error/allowance", "relative error", "max ulp", "test"]]
    table += [[*row[:-1], test] for test, row in sorted(found, key=lambda pair: pair[0])]
    terminalreporter.section("verify")
    for line in [*columns(table), f"{counted(len(found), 'certificate')} in {found[0][1][-1]}"]:
        terminalreporter.line(printable(line))
