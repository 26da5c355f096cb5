"""Which planted faults a case catches, beside the rules of thumb that it replaces."""

import numpy as np
from msgspec import Struct

from verify.backends.base import Backend
from verify.backends.libraries import Library
from verify.checking import pipeline
from verify.checking.case import Case
from verify.checking.certificate import Bounds, Verdict, worst_verdict
from verify.checking.functions import probing
from verify.checking.functions.calling import Caller
from verify.checking.judge.outputs import Finding
from verify.checking.protocol.plan import Fault, NoProbes, Plan
from verify.checking.results import Results, as_stored
from verify.errors import InputError
from verify.numerics.arrays import Floats, host, unmasked
from verify.numerics.outward import Interval
from verify.progress import track
from verify.text import columns, upper

# The defaults of torch.testing.assert_close, as (rtol, atol), from PyTorch's documentation.
# It allows other types no error.
_ASSERT_CLOSE = {
    "float64": (1e-7, 1e-7),
    "float32": (1.3e-6, 1e-5),
    "float16": (1e-3, 1e-5),
    "bfloat16": (1.6e-2, 1e-5),
}
_SAMPLED_ROWS, _SAMPLED_LIMIT = 16, 1e-13


class Row(Struct, frozen=True):
    """Each rule of thumb is true if it rejects the result."""

    fault: str
    error_over_allowance: Bounds
    verdict: Verdict
    probes: Verdict | None
    allclose: bool
    assert_close: bool
    sample: bool


def survey(case: Case, backend: Backend, probes: bool) -> list[Row]:
    """The first row is of the correct computation."""
    faults, calls = case.plan().catalogue(), case.plan().calls()
    if not faults:
        raise InputError(f"{case.operation.name} has no planted faults")
    seen: list[list[tuple[Interval, Verdict, tuple[bool, ...]]]] = [[] for _ in faults]
    for group in pipeline.groups(case, backend):
        arguments = calls[group.parts.start * len(calls) // len(case.problem.outputs)]
        for fault, own in zip(track(faults, "Planting faults"), seen, strict=True):
            results = as_stored(case.problem, fault.run(arguments))
            results = results[group.parts] if len(calls) == 1 else results
            findings = group.judge.settle(group.truth, results)
            if fault is faults[0]:
                group.judge.audit(group.truth, findings, None)
            for finding in findings:
                ratio = Interval.of(finding.tally.ratio_low.value, finding.tally.ratio_high.value)
                own.append((ratio, finding.ruling.verdict, _rules_of_thumb(case, finding)))
    rows = []
    for fault, own in zip(faults, seen, strict=True):
        ratios, verdicts, rules = zip(*own, strict=True)
        probed = _probed(case, backend, fault) if probes else None
        largest = Interval.largest(ratios).published()
        rows.append(
            Row(
                fault.name,
                largest,
                worst_verdict(verdicts),
                probed,
                *map(any, zip(*rules, strict=True)),
            )
        )
    return rows


def _rules_of_thumb(case: Case, finding: Finding) -> tuple[bool, ...]:
    """Each is given the best reference there is: the truth, rounded."""
    y, storage, balls = host(finding.result.values), finding.result.kind, finding.reference.balls
    with np.errstate(all="ignore"):
        truth = storage.round(np.ldexp(host(balls.high), -balls.scale))
        x = truth if case.problem.aligned_input is None else host(case.problem.aligned_input)
        error, size = (_norm(a[:_SAMPLED_ROWS]) for a in (y - truth, unmasked(x)))
        close = (
            np.allclose(y, truth),
            np.allclose(y, truth, *_ASSERT_CLOSE.get(storage.name, (0, 0))),
        )
    return tuple(not accepted for accepted in (*close, error <= _SAMPLED_LIMIT * size))


def _norm(values: Floats) -> float:
    return float(np.hypot.reduce(values.reshape(-1)))


def _probed(case: Case, backend: Backend, fault: Fault) -> Verdict | None:
    def planted_again(plan: Plan, _: str) -> Results:
        """A graph's fault belongs to that graph, so each probe gets its own."""
        faults = plan.catalogue()
        own = next((own for own in faults if own.name == fault.name), faults[0])
        return Results(as_stored(plan.problem, own.run({})), [], is_external=True)

    if case.plan().own_calls():
        prober = probing.Prober(case, (), planted_again, backend)
    else:
        caller = Caller(fault.function, Library(backend), case)
        prober = probing.Prober(case, caller.named, caller.run, backend)
    verdicts: list[Verdict] = []
    try:
        for attempt in prober.attempts():
            verdicts.append(attempt.verdict)
            if attempt.verdict == "fail":
                break
    except NoProbes:
        return None
    return worst_verdict(verdicts)


def totals(rows: list[Row]) -> dict[str, int]:
    """Of the faults' verdicts as saved outputs."""
    names = {"fail": "caught", "suspect": "suspect", "undecided": "undecided", "pass": "missed"}
    return {name: sum(row.verdict == v for row in rows[1:]) for v, name in names.items()}


def table(rows: list[Row]) -> list[str]:
    cells = [["", "error/allowance", "verdict", "probes", "allclose", "assert_close", "16 rows"]]
    marks = [
        [
            row.verdict,
            row.probes or "",
            *("fail" if r else "pass" for r in (row.allclose, row.assert_close, row.sample)),
        ]
        for row in rows
    ]
    cells += [
        [row.fault, upper(row.error_over_allowance[1]), *own]
        for row, own in zip(rows, marks, strict=True)
    ]
    by_rule = list(zip(*marks[1:], strict=True))
    for verdict in ("fail", "suspect", "undecided"):
        rules = by_rule if verdict == "fail" else [*by_rule[:2], (), (), ()]
        counts = [str(column.count(verdict)) if any(column) else "" for column in rules]
        cells.append([f"caught, of {len(rows) - 1}" if verdict == "fail" else verdict, "", *counts])
    small = "A fault that passes is too small on this input to tell from rounding."
    return [*columns(cells), "", small] if totals(rows)["missed"] else columns(cells)
