"""What the filter's replay needs: the planner's terms, and the entries of some rows' cones."""

import bisect
import itertools
from typing import Any

import numpy as np

from verify.checking.certificate import Certificate, label_of
from verify.numerics.arrays import Indices, Sparse
from verify.operations.filter.plan.planner import Decision
from verify.operations.filter.plan.underflow import underflow_gain
from verify.operations.filter.problem import Filter
from verify.operations.filter.truth.cone import search
from verify.replay.shapes import COEFFICIENT_BYTES, ConeCost, has_few_coefficients


def labels(certificate: Certificate[Any]) -> list[str]:
    names = ("value", "derivative") if "direction" in certificate.inputs else ("value",)
    thetas = certificate.settings["theta"].split()
    return [label_of(name, theta) for theta in thetas for name in names]


def evidence(decision: Decision, wanted: list[list[int]]) -> tuple[dict[str, Any], list[int]]:
    """The planner's terms and the cones, and the rows of the input that the cones read."""
    problem = decision.problem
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
    """The coefficients, and for each theta the cones of as many wanted rows as the caps allow."""
    stages = problem.stages if len(problem.stages) > 1 else ()
    polynomials = [polynomial.lines() for polynomial in (problem.polynomial, *stages)]
    fits = sum(len(line) for lines in polynomials for line in lines) <= COEFFICIENT_BYTES
    degree, whole = problem.polynomial.degree, problem.polynomial
    fits |= has_few_coefficients(degree, len(problem.stages), max(whole.height, whole.width))
    shapes = [(stage.degree, stage.height, stage.width) for stage in problem.stages]
    cost = ConeCost.of(len(problem.thetas), problem.parts, problem.shape, shapes, slowness)
    held, kept = np.zeros(problem.rows, bool), []
    for rows in wanted or [[]] * len(problem.thetas):
        count = bisect.bisect(
            range(1, len(rows) + 1) if fits else (),
            False,
            key=lambda n: _cone(problem, rows[:n], held, cost) is None,
        )
        kept.append(sorted(rows[:count]))
        if count:
            held[_cone(problem, rows[:count], held, cost)] = True
    needed, e = np.flatnonzero(held).tolist(), problem.direction
    table = {
        "polynomials": polynomials if fits else None,
        "rows": kept,
        "operator": _listed(problem.operator, needed),
        "direction": None if e is None else _listed(e, needed),
    }
    return table | ({"repeats": True} if problem.has_repeats else {}), needed


def _cone(problem: Filter, rows: list[int], held: Indices, cost: ConeCost) -> Indices | None:
    """The cone of these rows, or None if it exceeds a cap. Rows already `held` count too."""
    indptr = problem.pencil.indptr

    def size(some: Indices) -> tuple[int, int]:
        return len(some), int((indptr[some + 1] - indptr[some]).sum())

    levels, products, numbers = list[Indices](), 0, cost.numbers(*size(np.flatnonzero(held)))
    for level in itertools.islice(search(problem.pencil, np.array(rows)), cost.depth + 1):
        products += cost.products(len(levels), *size(level))
        numbers += cost.numbers(*size(level[~held[level]]))
        if not cost.fits(products, numbers):
            return None
        levels.append(level)
    return np.concatenate(levels)


def _listed(matrix: Sparse, rows: list[int]) -> dict[str, list[Any]]:
    spans = {str(row): slice(*matrix.indptr[row : row + 2]) for row in rows}
    return {r: [matrix.indices[s].tolist(), matrix.data[s].tolist()] for r, s in spans.items()}
