"""An operation from outside the package: y[b, h, i, j] = sum_k x[b, h, i, k] w[k, j].

x is float16, w is bfloat16, and y is float32. docs/structure.md points here as the example to copy.
"""

from fractions import Fraction
from typing import Any

import numpy as np

from verify.checking.case import CaseKeys
from verify.checking.protocol.operation import Operation
from verify.checking.protocol.plan import Plan
from verify.checking.protocol.problem import Input, OutputSpec, Problem
from verify.checking.protocol.truth import AuditedRows, Balls, Deviations, ReferenceOutput, Truth
from verify.numerics.formats import BFLOAT16, FLOAT16, FLOAT32, Arithmetic


class ProjectionKeys(CaseKeys):
    x: Any  # A path, or a table with a path and its options.
    w: Any


class Projection(Problem):
    def __init__(self, keys, sources):
        self.x = FLOAT16.round(sources.array(keys.x, 0, None).astype(float))
        self.w = BFLOAT16.round(sources.array(keys.w, 0, None).astype(float))

    @property
    def inputs(self):
        return {"x": Input(self.x, FLOAT16), "w": Input(self.w, BFLOAT16)}

    @property
    def outputs(self):
        shape, axes = (*self.x.shape[:-1], self.w.shape[1]), ("batch", "head", "token", "feature")
        return [OutputSpec("y", shape, Arithmetic(FLOAT32, FLOAT32), axes)]


class ProjectionTruth(Truth):
    def __init__(self, x, w):
        # Each product has 19 bits, so it is exact. Nothing here underflows or overflows float32.
        self.terms = x.reshape(-1, len(w)).T[:, :, None] * w[:, None, :]
        # A sum of n terms errs by at most (n - 1) u / (1 - (n - 1) u) times the sum of their sizes.
        # For n below 2000, n u times the computed sum of sizes is more.
        bound = len(w) * np.abs(self.terms).sum(axis=0)
        balls = Balls(self.terms.sum(axis=0), np.zeros_like(bound), bound * 2.0**-53)
        self.references = [ReferenceOutput(balls, bound * FLOAT32.unit)]

    def trials(self):
        def serial_sum(seed):
            return np.random.default_rng(seed).permutation(self.terms).cumsum(0, np.float32)[-1]

        shape = FLOAT32.unit * np.sqrt(np.square(self.terms).sum(axis=0))  # Runs give the scale.
        return [Deviations(lambda _: shape, lambda seed: serial_sum(seed).astype(float))]

    def audit(self, rows, columns, budget):
        sums = [[sum(map(Fraction, self.terms[:, i, j])) for j in columns] for i in rows]
        return [AuditedRows([[(exact, exact) for exact in row] for row in sums])]


class ProjectionPlan(Plan):
    def truths(self, backend, cache=None):
        yield ProjectionTruth(self.problem.x, self.problem.w)


OPERATION = Operation("projection", ProjectionKeys, Projection, ProjectionPlan)
