"""What the filter's replay needs: the planner's terms, and the entries of some rows' cones."""

import bisect
import itertools
from typing import Any

import numpy as np

from verify.arrays import Indices, Sparse
from verify.certificate import Certificate
from verify.operations.filter.plan.planner import Decision
from verify.operations.filter.plan.underflow import underflow_gain
from verify.operations.filter.problem import Filter
from verify.operations.filter.truth.cone import search
from verify.protocol import Label

# The caps for one case.
NUMBERS = 200_000  # Of the matrices and the input.
PRODUCTS = 6_000_000  # In recomputing the truth: some seconds of Python.
COEFFICIENT_BYTES = 2_000_000


def labels(certificate: Certificate[Any]) -> list[Label]:
    names = ("value", "derivative") if "direction" in certificate.inputs else ("value",)
    thetas = certificate.settings["theta"].split()
    return [Label(name, theta) for theta in thetas for name in names]


def evidence(
    problem: Filter, decision: Decision, wanted: list[list[int]]
) -> tuple[dict[str, Any], list[int]]:
    """With the rows of the input that it needs."""
    table, needed = cones(problem, wanted)
    planned = {
        "norms": list(map(str, decision.sizes)),
        "powers": [
            [list(map(str, row[: len(decision.sizes)])) for row in c.growth.powers[: problem.parts]]
            for c in decision.choices
        ],
        "input_is_stored": problem.storage.holds(problem.input),
        "gain": str(underflow_gain(problem)),
    }
    return planned | table, needed


def cones(
    problem: Filter, wanted: list[list[int]], slowness: float = 1
) -> tuple[dict[str, Any], list[int]]:
    """The coefficients, and the entries of the rows that the caps afford for each theta."""
    stages = problem.stages if len(problem.stages) > 1 else ()
    polynomials = [polynomial.lines() for polynomial in (problem.polynomial, *stages)]
    fits = sum(len(line) for lines in polynomials for line in lines) <= COEFFICIENT_BYTES
    held, kept = np.zeros(problem.rows, bool), []
    for rows in wanted or [[]] * len(problem.thetas):
        count = bisect.bisect(
            range(1, fits * len(rows) + 1),
            False,
            key=lambda n: _cone(problem, rows[:n], held, slowness) is None,
        )
        kept.append(sorted(rows[:count]))
        if count:
            held[_cone(problem, rows[:count], held, slowness)] = True
    needed, e = np.flatnonzero(held).tolist(), problem.direction
    table = {
        "polynomials": polynomials if fits else None,
        "rows": kept,
        "operator": _listed(problem.operator, needed),
        "direction": None if e is None else _listed(e, needed),
    }
    return table, needed


def _cone(problem: Filter, rows: list[int], held: Indices, slowness: float) -> Indices | None:
    """None if it is past a cap. The rows that are held already count against that on numbers."""
    indptr, depth = problem.pencil.indptr, sum(stage.degree for stage in problem.stages)
    per_entry, per_row = 2 * problem.parts - 1, problem.polynomial.width
    budget = PRODUCTS / len(problem.thetas) / problem.channels / min(len(problem.stages), 2)

    def entries(some: Indices) -> int:
        return int((indptr[some + 1] - indptr[some]).sum())

    def size(some: Indices) -> int:
        return 2 * problem.parts * entries(some) + problem.channels * len(some)

    levels, work, numbers = list[Indices](), 0, size(np.flatnonzero(held))
    for level in itertools.islice(search(problem.pencil, np.array(rows)), depth + 1):
        work += (depth + 1 - len(levels)) * (per_entry * entries(level) + per_row * len(level))
        numbers += size(level[~held[level]])
        if work * slowness > budget or numbers > NUMBERS:
            return None
        levels.append(level)
    return np.concatenate(levels)


def _listed(matrix: Sparse, rows: list[int]) -> dict[str, list[Any]]:
    spans = {str(row): slice(*matrix.indptr[row : row + 2]) for row in rows}
    return {r: [matrix.indices[s].tolist(), matrix.data[s].tolist()] for r, s in spans.items()}
