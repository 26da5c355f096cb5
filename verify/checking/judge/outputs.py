"""Judges the outputs that share a truth."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from verify.checking.certificate import Audit, OverExpected
from verify.checking.judge import audited, deviations
from verify.checking.judge.criteria import Accept, Criterion, narrowed
from verify.checking.judge.elements import Tally, tally
from verify.checking.judge.rows import RowStats, row_stats
from verify.checking.judge.ruling import Ruling, rule
from verify.checking.protocol.problem import OutputSpec, Problem, Result
from verify.checking.protocol.truth import Balls, Deviations, ReferenceOutput, Truth
from verify.numerics.arrays import Floats, Indices, beside, host, unmasked
from verify.numerics.formats import FLOAT32, Format
from verify.numerics.outward import Interval, frobenius
from verify.progress import working


class Finding(NamedTuple):
    result: Result
    criterion: Criterion
    reference: ReferenceOutput
    tally: Tally
    row_stats: RowStats
    ruling: Ruling
    refined_rows: int = 0
    error_over_expected: OverExpected | None = None
    expected: deviations.Expectation | None = None
    unexpected: Indices | None = None  # Those past the limit on the peak, the worst first.
    steps: dict[str, Any] | None = None  # The audit's, for a witness.

    def advised(self, advice: str) -> "Finding":
        reason = f"{self.ruling.reason}; {advice}"
        return self._replace(ruling=self.ruling._replace(reason=reason))


class Judge(NamedTuple):
    problem: Problem
    accept: Accept | None
    budget: int  # Of Arb multiply-adds, for narrowing and again for the audit.
    is_external: bool = False  # Whether the results are not of a built-in kernel.
    result: Format | None = None  # As `Case.result`.
    first: int = 0  # The number of the first of its outputs, among the problem's.
    is_brief: bool = False  # Whether to leave out the work that cannot change a verdict.

    @property
    def _spec(self) -> OutputSpec:
        return self.problem.outputs[self.first]

    @property
    def _declared(self) -> Format:
        """The built-in kernels always give the storage type."""
        return self.result if self.result and self.is_external else self._spec.format

    def examine(self, result: Result, reference: ReferenceOutput) -> Finding:
        """Rule on one output by the enclosure alone."""
        result = result._replace(values=beside(result.values, reference.allowance))
        if reference.not_finite is not None:
            result, reference = _with_infinities(result, reference, reference.not_finite)
        kind = _judged_as(result, self._declared)
        reference = narrowed(reference, self._spec, kind)
        return self._ruled(result, Criterion(kind, self.accept, self._spec), reference)

    def _ruled(self, result: Result, criterion: Criterion, reference: ReferenceOutput) -> Finding:
        with working("Judging every element"):
            found = tally(result.values, reference, criterion, not self.is_brief)
            rows = row_stats(result.values, reference, not criterion.accept)
        size = self.problem.input_norm
        ruling = rule(result.values, reference, found, rows.factor, criterion, size)
        if ruling.verdict == "undecided" and reference.advice:
            ruling = ruling._replace(reason=f"{reference.advice}; {ruling.reason}")
        elif ruling.verdict == "fail" and reference.advice:
            ruling = ruling._replace(reason=f"{ruling.reason}; {reference.advice}")
        return Finding(result, criterion, reference, found, rows, ruling)

    def settle(self, truth: Truth, results: Sequence[Result]) -> list[Finding]:
        """The verdict on each output: by the proofs, and then by the expected error."""
        truth = truth.for_users() if self.is_external else truth
        each = zip(self._proved(truth, results), truth.trials(), strict=True)
        findings = [self._with_type(self._modelled(*pair)) for pair in each]
        return list(map(_unproved, findings)) if truth.is_estimated else findings

    def _modelled(self, finding: Finding, model: Deviations) -> Finding:
        """A failure is compared too, so that it is told against both limits."""
        if self.accept or finding.tally.error_squares.high.is_infinite():
            return finding
        given = finding.result.values, finding.reference, model, self._declared
        expected = deviations.Expectation(*given, self._spec.arithmetic.flush)
        with working("Comparing with the expected error"):
            found = expected.compare(finding.ruling.verdict in ("pass", "undecided"), self.is_brief)
        if finding.ruling.verdict == "suspect":  # It is past what the usual orders of sums allow.
            low, high = finding.tally.ratio_low.value, finding.tally.ratio_high.value
            ratios = replace(found.ratios, peak=Interval.of(low, high).published())
            return finding._replace(error_over_expected=ratios)
        finding = finding._replace(error_over_expected=found.ratios, expected=expected)
        if (times := found.ratios.most) <= 1:
            if not found.doubt or finding.ruling.verdict != "pass":
                return finding
            reason = "; ".join(filter(None, (finding.reference.advice, found.doubt)))
            return finding._replace(ruling=Ruling("undecided", reason), error_over_expected=None)
        worst_first = found.beyond[np.argsort(-found.excess, kind="stable")]
        finding = finding._replace(unexpected=worst_first)
        if finding.ruling.verdict == "fail":
            return finding
        size = f"{times:.3g} times" if times < 1e15 else "far beyond"
        reason = (
            f"the error is {size} the most that is expected, and is worst at "
            f"{self._spec.place(int(worst_first[0]))}, though no bound rules it out; look for a "
            "fault, or declare the kernel's arithmetic"
        )
        finding = finding._replace(ruling=Ruling("suspect", reason))
        return finding.advised(advice) if (advice := finding.reference.advice) else finding

    def _with_type(self, finding: Finding) -> Finding:
        given, declared = finding.result.kind, self._declared
        if finding.ruling.verdict == "pass" or given.contains(declared):
            return finding
        return finding.advised(
            f"the result is {given.name}, but the case declares {declared.name} "
            f'(if it is meant, set result = "{given.name}")'
        )

    def _proved(self, truth: Truth, results: Sequence[Result]) -> list[Finding]:
        """With narrower balls where the enclosure leaves a question open."""
        findings = [self.examine(*pair) for pair in zip(results, truth.references, strict=True)]
        wanted = [f.ruling.open_rows for f in findings if f.ruling.open_rows is not None]
        if not wanted:
            return findings
        rows = np.unique(np.concatenate(wanted))
        narrower = truth.refine(rows, self.budget) if truth.is_finite else None
        for part, finding in enumerate(findings if narrower != [] else ()):
            if finding.ruling.open_rows is None:
                continue
            if narrower is None:
                advice = (
                    "a larger --budget would let Arb decide"
                    if truth.is_finite
                    else "scale the case down"
                )
            else:
                balls = _replaced(finding.reference.balls, rows, narrower[part])
                finding = self._ruled(*finding[:2], finding.reference._replace(balls=balls))
                finding = finding._replace(refined_rows=len(rows))
                advice = "it lies too near its limit even for Arb, so change the input or the limit"
            is_open = finding.ruling.open_rows is not None
            findings[part] = finding.advised(advice) if is_open else finding
        return findings

    def audit(
        self, truth: Truth, findings: list[Finding], rows: Indices | None
    ) -> list[Audit | None]:
        """If Arb refutes an estimated truth, the findings are withdrawn."""
        try:
            return self._audit(truth, findings, rows)
        except audited.DisjointError:
            if not truth.is_estimated:
                raise
        findings[:] = map(_refuted, findings)
        return [None] * len(findings)

    def _audit(
        self, truth: Truth, findings: list[Finding], rows: Indices | None
    ) -> list[Audit | None]:
        """Hold the enclosure itself, and not what Arb put in its place, against sampled rows."""
        if not truth.is_finite:
            return [None] * len(findings)
        height, width = self._spec.matrix
        worst_rows, worst_columns = np.divmod([f.tally.worst for f in findings], width)
        if rows is None or not len(rows := rows[rows < height]):
            wanted = [*worst_rows.tolist(), *self.problem.notable_rows()]
            rows = audited.sample_rows((height, width), wanted, self.budget)
        sample = rows, audited.sample_columns(width, worst_columns.tolist())
        worst = divmod(findings[0].tally.worst, width)
        sample = audited.affordable(truth, sample, worst, self.budget)
        size, x = self.problem.input_norm, self.problem.aligned_input
        if x is not None:
            x = host(x[sample[0]])
            size = frobenius(unmasked(x if self.problem.has_own_columns else x[:, sample[1]]))
        audits = truth.audit(*sample, self.budget)
        findings[:] = (f._replace(steps=own.steps) for f, own in zip(findings, audits, strict=True))
        parts = zip(findings, truth.references, audits, strict=True)
        return [
            audited.measure(
                size, f.result.values, f.criterion.kind, reference.balls, *sample, found
            )
            for f, reference, found in parts
        ]


def _unproved(finding: Finding) -> Finding:
    """An estimated truth proves no error, so only the user's own limits could have failed one."""
    if finding.ruling.verdict != "fail" or finding.tally.error_squares.high.is_infinite():
        return finding
    return finding._replace(ruling=Ruling("suspect", f"by an estimate, {finding.ruling.reason}"))


def _refuted(finding: Finding) -> Finding:
    if finding.ruling.verdict == "fail":
        return finding
    reason = (
        "the truth could only be estimated, and Arb refutes that; check a part of the reference"
    )
    ruling = Ruling("undecided", reason)
    return finding._replace(ruling=ruling, error_over_expected=None, unexpected=None)


def _with_infinities(
    result: Result, reference: ReferenceOutput, truth: Floats
) -> tuple[Result, ReferenceOutput]:
    """An infinity or a NaN that is as it should be counts as an exact zero."""
    y, is_special = result.values, truth != 0
    is_right = is_special & ((y == truth) | (np.isnan(y) & np.isnan(truth)))
    balls = reference.balls
    balls = balls._replace(high=np.where(is_special & ~is_right, truth, balls.high))
    return result._replace(values=np.where(is_right, 0.0, y)), reference._replace(balls=balls)


def _judged_as(result: Result, declared: Format) -> Format:
    """Never a narrower type than is declared, or a kernel could choose its own allowance."""
    if declared.contains(result.kind) or declared.holds(result.values):
        return declared
    return result.kind if result.kind.contains(declared) else FLOAT32  # For both 16-bit types.


def _replaced(balls: Balls, rows: Indices, narrower: Balls) -> Balls:
    high, low, radius = (plane.copy() for plane in balls[:3])
    for plane, part in zip((high, low, radius), narrower[:3], strict=True):
        plane[rows] = beside(part, plane)
    return Balls(high, low, radius, balls.scale)
