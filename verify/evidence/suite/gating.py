"""`pytest --verify-gate`: holds each check to its certificate in a packet, by the gate's rules."""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import cast

import pytest

from verify.checking.case import Case
from verify.checking.certificate import as_json
from verify.checking.checked import Checked
from verify.choices import BackendChoice
from verify.errors import within
from verify.evidence.gate import reports
from verify.evidence.gate.causes import NEW, Regression, Run, compare, red_causes, unless_passed
from verify.evidence.gate.outcomes import GatedCase, GateResult, gated_case, read_run, run_of
from verify.evidence.gate.samples import degrees_of_freedom
from verify.evidence.packets.manifest import Entry, opened
from verify.evidence.suite.census import Census
from verify.evidence.suite.plugin import PacketPlugin
from verify.io.paths import path_without_home, shell_word
from verify.text import printable

_UNSEEDED = (
    "If the test draws random data, seed it inside the test, as with torch.manual_seed(0), and "
    "certify again"
)
_MISSING = {
    "fewer": "the test no longer makes this check; restore it, or certify again",
    "skipped": "the test was skipped; run the gate where it can run, or deselect it",
    "unfinished": "the test could not be collected, or the run stopped or crashed before its end",
    "gone": "there is no such test; restore it, or certify again with all tests",
}
_NO_GPU = Regression("missing", "its baseline is a GPU's, and this ran on the CPU", 4, True)


class Gating(PacketPlugin[GatedCase]):
    option, kind = "--verify-gate", list[GatedCase]

    def __init__(self, config: "pytest.Config", folder: Path, census: Census) -> None:
        super().__init__(config, folder, census)
        self._report = config.getoption("verify_json")
        self._report = self._report and config.invocation_params.dir / self._report
        if self._report:
            reports.require_outside(self._report, folder)
        if self._report and not self.is_worker:  # A run that is killed leaves no older green one.
            self._write('{"error": "the gate did not finish"}')
        self._red = red_causes(*map(config.getoption, ("verify_allow", "verify_fail_on")))
        self._packet, manifest = opened(folder)
        with within(folder):
            self.require_ours(manifest)
        self.adopt(manifest.entries)
        self._entries = {entry.case: entry for entry in manifest.entries}
        self._cases = dict[str, list[GatedCase]]()
        given = path_without_home(config.getoption("verify_gate"))
        self._accept = "pytest " + shell_word(f"--verify-certify={given}")

    def finding(self, test: str, case: Case, checked: Checked) -> GatedCase:
        name, today = str(checked.certificate.test), run_of(checked)
        new, entry = today.certificate, self._entries.get(name)
        if entry is None:
            old, found = new, [*unless_passed(new), NEW]
        else:
            baseline = read_run(self._packet, entry)
            old, found = baseline.certificate, list(_compare(case, baseline, today))
        names = name, old.kernel, old.backend
        return gated_case(*names, found, new, self._red, old if entry else None)

    def concluded(
        self, test: str, found: list[GatedCase], report: "pytest.TestReport"
    ) -> list[GatedCase]:
        rest = self.earlier.get(test, [])[len(found) :]
        why = _MISSING["skipped" if report.skipped else "fewer"]
        found = found if report.failed else list(map(_as_expected, found))
        found = found + self._missing(rest, "the test failed before it" if report.failed else why)
        if red := [case for case in found if case.red]:
            text = "\n".join(map(printable, reports.lines(GateResult(red, [], self._accept))))
            if report.failed:
                report.sections.append(("verify gate", text))
            else:
                report.outcome, report.longrepr = "failed", text
                vars(report).pop("wasxfail", None)
        return found

    def receive(self, test: str, found: list[GatedCase], has_passed: bool) -> None:
        self._cases[test] = found

    def finish(self, session: "pytest.Session") -> list[str]:
        if session.config.getoption("collectonly"):
            return []
        for test, fate in self.absent.items():
            self._cases[test] = self._missing(self.earlier[test], _MISSING[fate])
        cases = [case for test in sorted(self._cases) for case in self._cases[test]]
        if not any(case.certificate for case in cases):  # Then the gate has shown nothing.
            cases = [case._replace(red=case.red + case.allowed, allowed=[]) for case in cases]
        new = [case.case for case in cases if case.case not in self._entries]
        result = GateResult(cases, new, self._accept)
        if self._report:
            self._write(as_json(reports.table(result)))
        if result.status and session.exitstatus in (0, pytest.ExitCode.NO_TESTS_COLLECTED):
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
        lines = reports.lines(result, only_changes=True) if cases else []
        if rest := self.unselected():
            lines.append(f"Not run, and so not compared: {self.checks_of(rest)} of the packet.")
        return lines

    def _missing(self, entries: list[Entry], why: str) -> list[GatedCase]:
        found = [Regression("missing", why)]
        kernels = (self._packet.read(e.certificate)["kernel"] for e in entries)
        return [
            gated_case(entry.case, kernel, entry.backend, found, None, self._red)
            for entry, kernel in zip(entries, kernels, strict=True)
        ]

    def _write(self, text: str) -> None:
        with within(self._report):
            self._report.parent.mkdir(parents=True, exist_ok=True)
            self._report.write_text(text + "\n", encoding="ascii")


def _compare(case: Case, baseline: Run, today: Run) -> Iterator[Regression]:
    """The test names its kernel, so one function may take another's place."""
    old, new = baseline.certificate, today.certificate
    if (old.backend, new.backend) == ("cuda", "cpu"):
        yield _NO_GPU
    is_swapped = old.kernel != new.kernel and bool(old.function) == bool(new.function)
    freedom = functools.partial(degrees_of_freedom, case, backend=cast(BackendChoice, new.backend))
    for found in compare(baseline, today, freedom, is_swapped):
        if found.cause == "inputs" and old.settings == new.settings and old.inputs != new.inputs:
            yield found._replace(detail=f"{found.detail}. {_UNSEEDED}")
        else:
            yield found


def _as_expected(case: GatedCase) -> GatedCase:
    """A test that did not fail may be one that shows a wrong kernel to be caught."""
    old, new = case.baseline, case.certificate
    if not (old and new and old.verdict == new.verdict):
        return case
    causes = {found.cause for found in unless_passed(new)}
    same = [found for found in case.red if found.cause in causes]
    remarks = [s._replace(detail=f"as in the baseline: {s.detail}", status=0) for s in same]
    red = [found for found in case.red if found not in same]
    return case._replace(red=red, allowed=[*remarks, *case.allowed])
