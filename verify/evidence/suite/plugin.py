"""What certifying and gating share: they follow each test's checks, in xdist's workers too.

A test's findings travel on its report, as JSON, to the process that started the run.
"""

import abc
import json
from collections.abc import Generator, Iterable, Sequence
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

import msgspec
import pytest

from verify.checking.case import Case
from verify.checking.certificate import check_name
from verify.checking.checked import Checked
from verify.errors import InputError, VerifyError
from verify.evidence.packets.manifest import Entry, Manifest
from verify.evidence.suite.census import Census, id_of, root_of
from verify.text import counted, printable

Found = TypeVar("Found")


class PacketPlugin(abc.ABC, Generic[Found]):
    option: ClassVar[str]
    kind: ClassVar[Any]  # Of what is found for each check.

    def __init__(self, config: "pytest.Config", folder: Path, census: Census) -> None:
        self.folder, self._config, self._census = folder, config, census
        self.is_worker = hasattr(config, "workerinput")
        self.earlier: dict[str, list[Entry]] = {}  # The packet's entries, by test.
        self._fates, self._ran = dict[str, str](), set[str]()
        self._running: str | None = None
        self._found, self._lines = list[Found](), list[str]()

    @abc.abstractmethod
    def finding(self, test: str, case: Case, checked: Checked) -> Found:
        """Of one check, in the process that runs its test."""

    def concluded(self, test: str, found: list[Found], report: "pytest.TestReport") -> list[Found]:
        """Once the test has run or been skipped, in the same process."""
        return found

    @abc.abstractmethod
    def receive(self, test: str, found: list[Found], has_passed: bool) -> None:
        """In the process that started the run, as is `finish`."""

    @abc.abstractmethod
    def finish(self, session: "pytest.Session") -> list[str]:
        """The lines of the summary."""

    def require_ours(self, manifest: Manifest) -> None:
        """Refuse a packet of case files, or of another suite."""
        if not manifest.is_of_tests:
            raise InputError(
                "its checks are case files, which `verify certify` and `verify gate` run; give "
                "pytest a folder of its own"
            )
        if not any(self._census.has_file(str(entry.test)) for entry in manifest.entries):
            raise InputError(
                f"none of its tests, such as {manifest.entries[0].test}, is in "
                f"{root_of(self._config)}; run pytest where the packet was made, or certify "
                "into a new folder"
            )

    def adopt(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            self.earlier.setdefault(str(entry.test), []).append(entry)

    def add(self, case: Case, checked: Checked) -> None:
        name = check_name(test := str(self._running), len(self._found) + 1)
        self._found.append(self.finding(test, case, checked.amended(test=name)))

    @property
    def is_following(self) -> bool:
        """Which test first asks for a shared fixture varies, so only a test's own checks count."""
        return self._running is not None

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_call(self, item: "pytest.Item") -> Generator[None, object, None]:
        self._running, self._found = id_of(item), []
        yield
        self._running = None

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: "pytest.Item") -> Generator[None, Any, None]:
        """A subtest is reported while its test still runs."""
        report = (yield).get_result()
        is_last = report.when == "call" or (report.when == "setup" and not report.passed)
        if is_last and not self.is_following:
            found, self._found = self._found, []
            test, has_passed = id_of(item), report.passed
            if found or test in self.earlier:
                sent = (test, self.concluded(test, found, report), has_passed)
                setattr(report, self.option, json.dumps(msgspec.to_builtins(sent)))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: "pytest.TestReport") -> None:
        if self.is_worker or not (sent := vars(report).pop(self.option, None)):
            return
        test, found, has_passed = json.loads(sent)
        self._ran.add(test)
        try:
            self.receive(test, msgspec.convert(found, self.kind), has_passed)
        except VerifyError as error:
            pytest.exit(printable(f"{self.option}: {error}"), pytest.ExitCode.INTERNAL_ERROR)

    def pytest_collection_finish(self, session: "pytest.Session") -> None:
        self._fates = self._census.fates(self.earlier, session.items)
        if self.is_worker:
            vars(self._config)["workeroutput"][self.option] = self._fates

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self._fates |= getattr(node, "workeroutput", {}).get(self.option, {})

    def pytest_sessionfinish(self, session: "pytest.Session") -> None:
        if self.is_worker:
            return
        try:
            self._lines = self.finish(session)
        except VerifyError as error:
            self._lines = [f"error: {error}"]
            session.exitstatus = pytest.ExitCode.INTERNAL_ERROR

    @property
    def absent(self) -> dict[str, str]:
        """The packet's tests that should have run and did not, each with why."""
        return {test: fate for test, fate in self._fates.items() if test not in self._ran}

    def unselected(self) -> list[str]:
        return [test for test in self.earlier if test not in self._ran and test not in self._fates]

    def checks_of(self, tests: Sequence[str]) -> str:
        return counted(sum(len(self.earlier[test]) for test in tests), "check")

    def pytest_terminal_summary(self, terminalreporter: "pytest.TerminalReporter") -> None:
        if self._lines:
            terminalreporter.section(self.option.strip("-").replace("-", " "))
        for line in self._lines:
            terminalreporter.line(printable(line))
