"""Judges the outputs that share a truth."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from verify.arithmetic.formats import FLOAT64, Format
from verify.arrays import Floats, Indices, beside
from verify.certificate import Audit
from verify.judge import audited
from verify.judge.criteria import Accept, Criterion, covering, narrowed
from verify.judge.elements import Tally, tally
from verify.judge.rows import Survey, survey
from verify.judge.ruling import Ruling, rule
from verify.progress import working
from verify.protocol import Balls, Problem, Reference, Truth


class Result(NamedTuple):
    """One output, rows by columns, and the type that it came in."""

    values: Floats
    kind: Format = FLOAT64


class Finding(NamedTuple):
    result: Result
    criterion: Criterion
    reference: Reference
    tally: Tally
    survey: Survey
    ruling: Ruling
    refined_rows: int = 0


class Judge(NamedTuple):
    problem: Problem
    accept: Accept | None
    budget: int  # Of Arb multiply-adds, for narrowing and again for the audit.
    is_foreign: bool = False  # Whether the results are not of a built-in kernel.

    def examine(self, result: Result, reference: Reference) -> Finding:
        """Rule on one output by the enclosure alone."""
        values, grid = result = result._replace(values=beside(result.values, reference.allowance))
        arithmetic = self.problem.arithmetic
        if grid is FLOAT64 and arithmetic.storage.holds(values):  # As when it was saved as text.
            grid = arithmetic.storage
        return self._ruled(
            result,
            Criterion(grid, self.accept, arithmetic.storage),
            narrowed(covering(reference, self.is_foreign), arithmetic, grid),
        )

    def _ruled(self, result: Result, criterion: Criterion, reference: Reference) -> Finding:
        with working("Judging every element"):
            found = tally(result.values, reference, criterion)
            rows = survey(result.values, reference, not criterion.accept)
        size = self.problem.input_norm
        ruling = rule(result.values, reference, found, rows.factor, criterion, size)
        if ruling.verdict == "undecided" and reference.advice:
            ruling = ruling._replace(reason=f"{reference.advice}; {ruling.reason}")
        return Finding(result, criterion, reference, found, rows, ruling)

    def settle(self, truth: Truth, results: Sequence[Result]) -> list[Finding]:
        """Rule on each output, with narrower balls where the enclosure leaves a question open."""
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
            if finding.ruling.open_rows is not None:
                reason = f"{finding.ruling.reason}; {advice}"
                finding = finding._replace(ruling=finding.ruling._replace(reason=reason))
            findings[part] = finding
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
            wanted = [*worst_rows.tolist(), *self.problem.landmarks()]
            rows = audited.sample_rows(x.shape, wanted, self.budget)
        sample = rows, audited.sample_columns(x.shape[1], worst_columns.tolist())
        parts = zip(findings, truth.references, truth.audit(*sample, self.budget), strict=True)
        return [
            audited.measure(
                x, finding.result.values, finding.criterion.grid, reference.balls, *sample, found
            )
            for finding, reference, found in parts
        ]


def _replaced(balls: Balls, rows: Indices, narrower: Balls) -> Balls:
    high, low, radius = (plane.copy() for plane in balls[:3])
    for plane, part in zip((high, low, radius), narrower[:3], strict=True):
        plane[rows] = beside(part, plane)
    return Balls(high, low, radius, balls.scale)
