"""A finding as a certificate holds it."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from verify.backends.fusion import fused
from verify.checking.certificate import Audit, Bias, Diagnosis, Element, Output
from verify.checking.judge import diagnosis
from verify.checking.judge.elements import tally
from verify.checking.judge.outputs import Finding
from verify.checking.judge.profile import profile
from verify.checking.protocol.plan import Fault
from verify.checking.protocol.problem import OutputSpec, Problem
from verify.numerics.arrays import Floats, beside, digest, host
from verify.numerics.outward import INFINITY, Interval, frobenius, published

_WORST_LISTED = 5


def record(
    problem: Problem,
    spec: OutputSpec,
    finding: Finding,
    audit: Audit | None,
    baseline: Floats | None,
    planted: Iterable[tuple[Fault, Floats]],
    is_full: bool = True,
) -> Output:
    """`planted` has what each planted fault gives. It is read only for a diagnosis.

    Only a full record has a margin and a hash, or a profile of a pass.
    """
    output, reference, found, size = (
        finding.result.values,
        finding.reference,
        finding.tally,
        problem.input_norm,
    )
    error, max_abs, max_ulp = found.error_squares.root(), found.max_abs, found.max_ulp
    if found.not_finite and not reference.overflow:
        error = max_abs = max_ulp = Interval(INFINITY, INFINITY)
    difference = None
    if baseline is not None:
        with np.errstate(all="ignore"):
            difference = published(frobenius(output - beside(baseline, output)).over(size).high)
    verdict, expected = finding.ruling.verdict, finding.expected if is_full else None
    needs_cause = verdict == "fail" or finding.unexpected is not None
    truth, limit = found.truth_squares.root(), reference.norm_allowance
    passable = min(limit, found.allowance_squares.root().high)
    spread = found.spread
    if spread is None and verdict != "pass":  # A report shows where it went wrong.
        spread = tally(output, reference, finding.criterion).spread
    return Output(
        name=spec.name,
        theta=spec.theta,
        shape=list(spec.shape),
        axes=list(spec.axes),
        dtype=finding.criterion.kind.name,
        verdict=verdict,
        reason=finding.ruling.reason,
        elements=output.size,
        violations=len(found.outside),
        undecided=len(found.unsettled),
        error_over_allowance=Interval.of(found.ratio_low.value, found.ratio_high.value).published(),
        error_over_expected=finding.error_over_expected,
        worst=_element(finding, found.worst),
        frobenius=error.over(size).published(),
        relative=error.over(truth).published(),
        max_abs=max_abs.published(),
        max_ulp=max_ulp.published(),
        row_l1=finding.row_stats.l1 and finding.row_stats.l1.published(),
        common_factor=finding.row_stats.factor,
        frobenius_allowance=published(Interval(passable, passable).over(size).high),
        relative_allowance=published(Interval(passable, passable).over(truth).high),
        max_abs_allowance=published(min(limit, found.largest_allowance.high)),
        margin=expected.margin() if expected and verdict == "pass" else None,
        correctly_rounded=found.nearest / output.size,
        bias=_bias(*found.signed.tolist()),
        profile=spread and profile(spread, found.outside, spec.shape),
        refined_rows=finding.refined_rows,
        audit=audit,
        baseline_difference=difference,
        diagnosis=_diagnosis(finding, planted) if needs_cause else None,
        sha256=digest(output) if is_full else None,
    )


def _bias(upward: float, outward: float, ulps: float) -> Bias | None:
    shares = [upward / ulps, outward / ulps] if 0 < ulps < math.inf else [math.nan]
    return Bias(*shares) if all(map(math.isfinite, shares)) else None


def _diagnosis(finding: Finding, planted: Iterable[tuple[Fault, Floats]]) -> Diagnosis:
    output, balls, found = host(finding.result.values), finding.reference.balls, finding.tally
    leading = found.outside[np.argsort(-found.excess, kind="stable")[:_WORST_LISTED]].tolist()
    leading = leading or finding.row_stats.clash(output.shape[1])
    truth, spec = np.ldexp(host(balls.high), -balls.scale), finding.criterion.spec
    wrong = found.outside
    if finding.unexpected is not None:
        leading = leading or finding.unexpected[:_WORST_LISTED].tolist()
        assert finding.error_over_expected
        if (finding.error_over_expected.peak[1] or 0) > 1:
            wrong = np.union1d(wrong, finding.unexpected)
    return Diagnosis(
        worst=[_element(finding, index) for index in leading or [found.worst]],
        clusters=diagnosis.clusters(wrong, spec),
        causes=diagnosis.causes(output, truth, wrong, spec.format, planted),
    )


@fused
def _read(*elements: Any) -> tuple[float, ...]:
    """From a GPU, in one transfer."""
    return tuple(own.max() for own in elements)


def _element(finding: Finding, index: int) -> Element:
    def finite(value: float) -> float | None:
        return value if math.isfinite(value) else None

    output, balls, kind = finding.result.values, finding.reference.balls, finding.criterion.kind
    place = divmod(index, output.shape[1])
    planes = output, finding.reference.allowance, balls.high, balls.low
    value, allowance, *words = _read(*(plane[place] for plane in planes))
    high, low = (math.ldexp(word, -balls.scale) for word in words)
    ulp = max(math.ldexp(kind.unit, math.frexp(high)[1]) if high else 0.0, kind.eta)
    return Element(
        index=finding.criterion.spec.index_of(index),
        row=place[0],
        column=place[1],
        value=finite(value),
        truth=finite(high),
        ulps=finite(abs(value - high - low) / ulp),
        allowance=published(Interval.of(allowance, allowance).scaled(-balls.scale).high),
    )
