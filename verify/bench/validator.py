"""Judges many kernels' outputs against one truth."""

import copy
from typing import NamedTuple

import numpy as np

from verify.backends.base import Backend
from verify.bench.report import Errors
from verify.checking import pipeline
from verify.checking.case import Case
from verify.checking.certificate import Verdict, worst_verdict
from verify.checking.protocol.problem import Result
from verify.checking.results import Results
from verify.numerics.arrays import beside


class Validation(NamedTuple):
    verdict: Verdict
    reason: str
    errors: list[Errors]  # Of each output.


class Validator:
    def __init__(self, case: Case, backend: Backend) -> None:
        self._problem, self._groups = case.problem, list[pipeline.Group]()
        # The pipeline frees each truth's references as it moves on, so keep a copy of the list.
        for group in pipeline.groups(case, backend):
            truth = copy.copy(group.truth)
            truth.references = list(truth.references)
            self._groups.append(group._replace(truth=truth))
        self._last: tuple[Results, Validation] | None = None

    def rule(self, results: Results) -> Validation:
        """Judge the results. The same bits as last time get the same verdict at once."""
        if results.faults:
            return Validation("fail", results.faults[0], [])
        if len(results.outputs) != len(self._problem.outputs):
            return Validation("fail", "it gave the wrong number of outputs", [])
        if (
            self._last
            and self._last[0].is_external == results.is_external
            and all(map(_same, self._last[0].outputs, results.outputs))
        ):
            return self._last[1]
        findings = []
        for group in self._groups:
            found = group.settle(results)
            if self._last is None:  # The enclosure is audited once.
                group.judge.audit(group.truth, found, None)
            findings += found
        verdict, size = worst_verdict(f.ruling.verdict for f in findings), self._problem.input_norm
        reason = next(f.ruling.reason for f in findings if f.ruling.verdict == verdict)
        errors = [
            Errors(f.tally.error_squares.root().over(size).published(), f.tally.max_abs.published())
            for f in findings
        ]
        self._last = results, Validation(verdict, "" if verdict == "pass" else reason, errors)
        return self._last[1]


def _same(a: Result, b: Result) -> bool:
    return a.kind is b.kind and bool(np.array_equal(a.values, beside(b.values, a.values)))
