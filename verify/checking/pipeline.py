"""From results to a certificate: enclose every element, judge, and audit rows."""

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
from verify.checking.protocol import Fault, Label, Truth
from verify.checking.results import Results
from verify.numerics.arrays import Floats, Indices
from verify.progress import track

_LIBRARIES = ("numpy", "scipy", "numba", "python-flint", "mpmath")

# Sees the outputs that share a truth, while their references are alive.
Observer = Callable[[Sequence[Finding], Sequence[Output]], None]


class Group(NamedTuple):
    """The outputs that are computed together."""

    call: int
    parts: slice  # Of the problem's labels.
    truth: Truth
    judge: Judge

    def settle(self, results: Results) -> list[Finding]:
        judge = self.judge._replace(is_external=results.is_external)
        return judge.settle(self.truth, results.outputs[self.parts])


def groups(
    case: Case, backend: Backend, budget: int = limits.AUDIT_BUDGET, cache: Cache = NO_CACHE
) -> Iterator[Group]:
    """`budget` is in millions of Arb multiply-adds. The groups share it evenly."""
    count, start = len(case.problem.labels()), 0
    for call, truth in enumerate(case.plan().truths(backend, cache)):
        size = len(truth.references)
        share = budget * 10**6 * size // count
        judge = Judge(case.problem, case.accept, share, result=case.result)
        yield Group(call, slice(start, start := start + size), truth, judge)
        truth.references.clear()  # Their arrays would otherwise live while the next are made.


def verdict(case: Case, backend: Backend, results: Results) -> Verdict:
    """With no audit and no record."""
    if results.faults:
        return "fail"
    settled = (group.settle(results) for group in groups(case, backend))
    return worst_verdict(finding.ruling.verdict for findings in settled for finding in findings)


def certify(
    case: Case,
    backend: Backend,
    results: Results,
    rows: Indices | None = None,
    budget: int = limits.AUDIT_BUDGET,
    cache: Cache = NO_CACHE,
    observer: Observer | None = None,
) -> Certificate[Any]:
    """It names no kernel: the caller knows where the results came from."""
    plan, records = case.plan(), list[Output]()
    for group in groups(case, backend, budget, cache) if results.outputs else ():
        explain = all(earlier.verdict != "fail" for earlier in records)
        findings = group.settle(results)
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
        criterion="accept" if case.accept else "derived",
        accept=case.accept.table() if case.accept else None,
        plan=plan.record,
        outputs=records,
        notes=list(case.notes),
        assumptions=plan.assumptions(),
        theorems=plan.theorems(),
        inputs=case.problem.hashes(),
        settings=case.settings(),
        provenance=Provenance(backend.device, list(backend.flags), None, versions(backend)),
    )


def _records(
    case: Case, group: Group, findings: list[Finding], rows: Indices | None, explain: bool
) -> list[Output]:
    """Planted faults are slow to run, so they are tried on the case's first failure alone."""
    audits, records = group.judge.audit(group.truth, findings, rows), []
    parts = zip(
        case.problem.labels()[group.parts], findings, audits, group.truth.baseline(), strict=True
    )
    for part, facts in enumerate(parts):
        suspects = _suspects(case, group.call, part) if explain else iter(())
        records.append(record(case.problem, *facts, suspects))
        explain &= records[-1].verdict != "fail"
    return records


def _suspects(case: Case, call: int, part: int) -> Iterator[tuple[Fault, Floats]]:
    arguments = case.plan().calls()[call]
    for fault in track([f for f in case.plan().faults() if f.cause], "Looking for the cause"):
        with np.errstate(all="ignore"):
            result = fault.function(**arguments)[part]
        yield fault, result.reshape(case.problem.input.shape)


def _reason(records: list[Output]) -> str:
    overall = worst_verdict(r.verdict for r in records)
    first = next(r for r in records if r.verdict == overall)
    if overall == "pass" or len(records) == 1:
        return first.reason
    return f"{Label(first.name, first.theta)}: {first.reason}"


def versions(backend: Backend) -> dict[str, str]:
    found = {"verify": __version__, "python": platform.python_version()}
    return (
        found | {name: importlib.metadata.version(name) for name in _LIBRARIES} | backend.versions()
    )
