"""Judges the outputs that share a truth."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from verify.checking.certificate import Audit
from verify.checking.judge import audited, trials
from verify.checking.judge.criteria import Accept, Criterion, covering, narrowed
from verify.checking.judge.elements import Tally, tally
from verify.checking.judge.rows import Survey, survey
from verify.checking.judge.ruling import Ruling, rule
from verify.checking.protocol import Balls, Problem, ReferenceOutput, Trials, Truth
from verify.numerics.arrays import Floats, Indices, beside
from verify.numerics.formats import FLOAT32, FLOAT64, Format
from verify.progress import working


class Result(NamedTuple):
    """One output, rows by columns, and the type that it came in."""

    values: Floats
    kind: Format = FLOAT64


class Finding(NamedTuple):
    result: Result
    criterion: Criterion
    reference: ReferenceOutput
    tally: Tally
    survey: Survey
    ruling: Ruling
    refined_rows: int = 0
    error_over_trial: float | None = None  # If that kept it from passing.

    def advised(self, advice: str) -> "Finding":
        reason = f"{self.ruling.reason}; {advice}"
        return self._replace(ruling=self.ruling._replace(reason=reason))


class Judge(NamedTuple):
    problem: Problem
    accept: Accept | None
    budget: int  # Of Arb multiply-adds, for narrowing and again for the audit.
    is_external: bool = False  # Whether the results are not of a built-in kernel.
    result: Format | None = None  # As `Case.result`.

    @property
    def _declared(self) -> Format:
        """The built-in kernels always give the storage type."""
        return self.result if self.result and self.is_external else self.problem.arithmetic.storage

    def examine(self, result: Result, reference: ReferenceOutput) -> Finding:
        """Rule on one output by the enclosure alone."""
        result = result._replace(values=beside(result.values, reference.allowance))
        arithmetic, grid = self.problem.arithmetic, _judged_as(result, self._declared)
        return self._ruled(
            result,
            Criterion(grid, self.accept, arithmetic.storage),
            narrowed(covering(reference, self.is_external), arithmetic, grid),
        )

    def _ruled(self, result: Result, criterion: Criterion, reference: ReferenceOutput) -> Finding:
        with working("Judging every element"):
            found = tally(result.values, reference, criterion)
            rows = survey(result.values, reference, not criterion.accept)
        size = self.problem.input_norm
        ruling = rule(result.values, reference, found, rows.factor, criterion, size)
        if ruling.verdict == "undecided" and reference.advice:
            ruling = ruling._replace(reason=f"{reference.advice}; {ruling.reason}")
        return Finding(result, criterion, reference, found, rows, ruling)

    def settle(self, truth: Truth, results: Sequence[Result]) -> list[Finding]:
        """The verdict on each output: by the proofs, and then by trial runs."""
        each = zip(self._proved(truth, results), truth.trials(), strict=True)
        return [self._with_type(self._tried(*pair)) for pair in each]

    def _tried(self, finding: Finding, runs: Trials) -> Finding:
        if finding.ruling.verdict != "pass" or self.accept:
            return finding
        arithmetic, output = self.problem.arithmetic, finding.result.values
        with working("Comparing with trial runs"):
            found = trials.excess(output, finding.reference, runs, self._declared, arithmetic.flush)
        if found is None:
            return finding
        reason = (
            f"in {found.place} the error is {found.ratio:.3g} times that of a plain evaluation in "
            f"{arithmetic.describe()}, and {trials.FACTOR} times would pass, though the worst case "
            "allows it; look for a fault, declare the [arithmetic], or set limits in [accept]"
        )
        return finding._replace(ruling=Ruling("undecided", reason), error_over_trial=found.ratio)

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
        for part, finding in enumerate(findings):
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
        self, truth: Truth, findings: Sequence[Finding], rows: Indices | None
    ) -> list[Audit | None]:
        """Hold the enclosure itself, and not what Arb put in its place, against sampled rows."""
        if not truth.is_finite:
            return [None] * len(findings)
        x = self.problem.input
        worst_rows, worst_columns = np.divmod([f.tally.worst for f in findings], x.shape[1])
        if rows is None:
            wanted = [*worst_rows.tolist(), *self.problem.notable_rows()]
            rows = audited.sample_rows(x.shape, wanted, self.budget)
        sample = rows, audited.sample_columns(x.shape[1], worst_columns.tolist())
        parts = zip(findings, truth.references, truth.audit(*sample, self.budget), strict=True)
        return [
            audited.measure(
                x, finding.result.values, finding.criterion.grid, reference.balls, *sample, found
            )
            for finding, reference, found in parts
        ]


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
