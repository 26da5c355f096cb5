"""Judges the outputs that share a truth, and records what was proved of each."""

import math
from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from verify.arithmetic.outward import INFINITY, Interval, frobenius, published
from verify.arrays import Floats, Indices, digest
from verify.certificate import Audit, Output, Worst
from verify.judge import audited
from verify.judge.elements import Tally, tally
from verify.judge.ruling import Ruling, rule
from verify.progress import working
from verify.protocol import Balls, Label, Problem, Reference, Truth


class Finding(NamedTuple):
    output: Floats
    reference: Reference
    tally: Tally
    ruling: Ruling
    refined_rows: int = 0


def examine(output: Floats, reference: Reference) -> Finding:
    with working("Judging every element"):
        found = tally(output, reference)
    return Finding(output, reference, found, rule(output, reference, found))


def settle(truth: Truth, outputs: Sequence[Floats], budget: int) -> list[Finding]:
    """Rule on each output, with narrower balls where the enclosure leaves a question open."""
    findings = [examine(*pair) for pair in zip(outputs, truth.references, strict=True)]
    wanted = [f.ruling.open_rows for f in findings if f.ruling.open_rows is not None]
    if not wanted:
        return findings
    rows = np.unique(np.concatenate(wanted))
    narrower = truth.refine(rows, budget)
    for part, finding in enumerate(findings):
        if finding.ruling.open_rows is None:
            continue
        if narrower is None:
            advice = "a larger --budget would let Arb decide"
        else:
            balls = _replaced(finding.reference.balls, rows, narrower[part])
            finding = examine(finding.output, finding.reference._replace(balls=balls))
            finding = finding._replace(refined_rows=len(rows))
            advice = "it lies too near its limit even for Arb, so change the input"
        if finding.ruling.open_rows is not None:
            reason = f"{finding.ruling.reason}; {advice}"
            finding = finding._replace(ruling=finding.ruling._replace(reason=reason))
        findings[part] = finding
    return findings


def _replaced(balls: Balls, rows: Indices, narrower: Balls) -> Balls:
    high, low, radius = (plane.copy() for plane in balls[:3])
    high[rows], low[rows], radius[rows] = narrower[:3]
    return Balls(high, low, radius, balls.scale)


def judge(
    problem: Problem,
    truth: Truth,
    labels: Sequence[Label],
    outputs: Sequence[Floats],
    rows: Indices | None,
    budget: int,
) -> list[Output]:
    findings = settle(truth, outputs, budget)
    audits: Sequence[Audit | None] = [None] * len(outputs)
    if not any(reference.overflow for reference in truth.references):
        if rows is None:
            worst = [finding.tally.worst // problem.input.shape[1] for finding in findings]
            rows = audited.sample(len(problem.input), [*problem.landmarks(), *worst])
        parts = zip(outputs, truth.references, truth.audit(rows, budget), strict=True)
        audits = [audited.measure(problem.input, y, r.balls, rows, found) for y, r, found in parts]
    parts_of_record = zip(labels, findings, audits, truth.baseline(), strict=True)
    return [_record(problem.input_norm, *parts) for parts in parts_of_record]


def _record(
    size: Interval, label: Label, finding: Finding, audit: Audit | None, baseline: Floats
) -> Output:
    output, reference, found = finding[:3]
    error, max_abs, max_ulp = found.error_squares.root(), found.max_abs, found.max_ulp
    if found.not_finite and not reference.overflow:
        error = max_abs = max_ulp = Interval(INFINITY, INFINITY)
    with np.errstate(all="ignore"):
        difference = frobenius(output - baseline).over(size)
    limit = Interval(reference.norm_allowance, reference.norm_allowance)
    return Output(
        name=label.name,
        theta=label.theta,
        verdict=finding.ruling.verdict,
        reason=finding.ruling.reason,
        elements=output.size,
        violations=found.violations,
        undecided=found.unsettled,
        error_over_allowance=Interval.of(found.ratio_low.value, found.ratio_high.value).published(),
        worst=_worst(output, reference, found.worst),
        frobenius=error.over(size).published(),
        frobenius_allowance=published(limit.over(size).high),
        relative=error.over(found.truth_squares.root()).published(),
        max_abs=max_abs.published(),
        max_ulp=max_ulp.published(),
        correctly_rounded=found.nearest / output.size,
        refined_rows=finding.refined_rows,
        audit=audit,
        baseline_difference=published(difference.high),
        sha256=digest(output),
    )


def _worst(output: Floats, reference: Reference, index: int) -> Worst:
    def finite(value: float) -> float | None:
        return value if math.isfinite(value) else None

    place, scale = divmod(index, output.shape[1]), reference.balls.scale
    allowance = Decimal(float(reference.allowance[place]))
    return Worst(
        row=place[0],
        column=place[1],
        value=finite(float(output[place])),
        truth=finite(math.ldexp(reference.balls.high[place], -scale)),
        allowance=published(Interval(allowance, allowance).scaled(-scale).high),
    )
