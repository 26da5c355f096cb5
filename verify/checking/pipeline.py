"""From results to a certificate: enclose every element, judge, and audit rows."""

import functools
import importlib.metadata
import platform
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from verify import __version__, limits
from verify.backends.base import Backend
from verify.checking.cache import NO_CACHE, Cache
from verify.checking.case import Case
from verify.checking.certificate import Certificate, Output, Provenance, Verdict, worst_verdict
from verify.checking.judge.outputs import Finding, Judge
from verify.checking.judge.records import record
from verify.checking.protocol.plan import Fault
from verify.checking.protocol.truth import Truth
from verify.checking.results import Results
from verify.errors import DefectError
from verify.numerics.arrays import Floats, Indices
from verify.progress import track

_LIBRARIES = ("numpy", "scipy", "numba", "python-flint", "mpmath")
_TOO_TIGHT = "limits in [accept] that are tighter than this arithmetic's own rounding"

# Sees the outputs that share a truth, while their references are alive.
Observer = Callable[[Sequence[Finding], Sequence[Output]], None]


class Group(NamedTuple):
    """The outputs that are computed together."""

    parts: slice  # Of the problem's outputs.
    truth: Truth
    judge: Judge

    def settle(self, results: Results) -> list[Finding]:
        judge = self.judge._replace(is_external=results.is_external)
        return judge.settle(self.truth, results.outputs[self.parts])


def groups(
    case: Case,
    backend: Backend,
    budget: int = limits.AUDIT_BUDGET,
    cache: Cache = NO_CACHE,
    audit: bool = True,
) -> Iterator[Group]:
    """`budget` is in millions of Arb multiply-adds. The groups share it evenly."""
    count, start, plan = len(case.problem.outputs), 0, case.plan()
    for truth in (
        plan.truths(backend, cache) if audit or case.accept else plan.brief_truths(backend)
    ):
        size = len(truth.references)
        specs = case.problem.outputs[start : start + size]
        shapes = {spec.matrix for spec in specs} | {own.allowance.shape for own in truth.references}
        if len(shapes) > 1 or len({spec.arithmetic for spec in specs}) > 1:
            raise DefectError("a truth's outputs must be matrices of one shape and arithmetic")
        share = budget * 10**6 * size // count
        judge = Judge(
            case.problem, case.accept, share, False, case.result, start, is_brief=not audit
        )
        yield Group(slice(start, start := start + size), truth, judge)
        truth.references.clear()  # Their arrays would otherwise live while the next are made.


def verdict(case: Case, backend: Backend, results: Results, margin: float = 1) -> Verdict:
    """With no audit and no record. An error within `margin` times the second limit is undecided."""

    def widened(finding: Finding) -> Verdict:
        ratios, found = finding.error_over_expected, finding.ruling.verdict
        return "undecided" if found == "suspect" and ratios and 1 < ratios.most <= margin else found

    if results.faults:
        return "fail"
    settled = (group.settle(results) for group in groups(case, backend, audit=False))
    return worst_verdict(widened(finding) for findings in settled for finding in findings)


def certify(
    case: Case,
    backend: Backend,
    results: Results,
    rows: Indices | None = None,
    budget: int = limits.AUDIT_BUDGET,
    cache: Cache = NO_CACHE,
    observer: Observer | None = None,
    audit: bool = True,
) -> Certificate[Any]:
    """It names no kernel: the caller knows where the results came from.

    Without `audit`, it has only the evidence that the verdict needs.
    """
    plan, records, is_estimated = case.plan(), list[Output](), False
    for group in groups(case, backend, budget, cache, audit) if results.outputs else ():
        explain = not any(earlier.diagnosis for earlier in records)
        findings, is_estimated = group.settle(results), is_estimated or group.truth.is_estimated
        records += _records(case, group, findings, rows, explain)
        if observer:
            observer(findings, records[group.parts])
        del findings  # With their references.
    return Certificate(
        case=case.name,
        operation=case.operation.name,
        backend=backend.name,
        kernel=None,
        dispatch="; ".join(filter(None, (backend.fallback, results.dispatch))) or None,
        verdict="fail" if results.faults else worst_verdict(r.verdict for r in records),
        reason="; ".join(results.faults) or _reason(records),
        truth="estimated" if is_estimated else "proved",
        criterion="accept" if case.accept else "derived",
        accept=case.accept_table(),
        plan=plan.record,
        outputs=records,
        notes=list(case.notes),
        assumptions=plan.assumptions(),
        theorems=plan.theorems(),
        inputs=case.problem.hashes() if audit else {},
        settings=case.settings(),
        provenance=Provenance(backend.device, list(backend.flags), None, versions(backend)),
    )


def _records(
    case: Case, group: Group, findings: list[Finding], rows: Indices | None, explain: bool
) -> list[Output]:
    """Planted faults are slow to run, so they are tried for the case's first diagnosis alone."""
    nothing, truth, records = [None] * len(findings), group.truth, []
    audit = not group.judge.is_brief
    is_audited = audit or rows is not None or truth.is_estimated  # Arb may refute an estimate.
    audits = group.judge.audit(truth, findings, rows) if is_audited else nothing
    parts = zip(findings, audits, truth.baseline() if audit else nothing, strict=True)
    for number, facts in enumerate(parts, group.parts.start):
        planted = _planted(case, number) if explain else iter(())
        records.append(record(case.problem, case.problem.outputs[number], *facts, planted, audit))
        explain &= records[-1].diagnosis is None
    return records


def _planted(case: Case, number: int) -> Iterator[tuple[Fault, Floats]]:
    """What each planted fault gives for this output."""
    calls, outputs = case.plan().calls(), case.problem.outputs
    call, part = divmod(number, len(outputs) // len(calls))
    faults = [f for f in case.plan().faults() if f.cause or f.is_right]
    if case.accept:
        faults = [f._replace(cause=_TOO_TIGHT) if f.is_right else f for f in faults]
    for fault in track(faults, "Looking for the cause"):
        with np.errstate(all="ignore"):
            result = fault.run(calls[call])[part]
        yield fault, result.reshape(outputs[number].matrix)


def _reason(records: list[Output]) -> str:
    overall = worst_verdict(r.verdict for r in records)
    first = next(r for r in records if r.verdict == overall)
    if overall == "pass" or len(records) == 1:
        return first.reason
    return f"{first.label}: {first.reason}"


def versions(backend: Backend) -> dict[str, str]:
    return _own_versions() | backend.versions()


@functools.cache
def _own_versions() -> dict[str, str]:
    found = {"verify": __version__, "python": platform.python_version()}
    return found | {name: importlib.metadata.version(name) for name in _LIBRARIES}
