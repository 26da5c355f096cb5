"""Rechecks one row whose cone is too large, from the states of the audit's run of the whole graph.

They are Q_0 = X and Q_(k+1) = (B - c) Q_k - b_k Q_(k-1). Their terms must add up to the row's
truth, and the witnessed steps must follow from the neighbours' states, which are taken as given.
"""

from collections.abc import Iterable
from fractions import Fraction

from verify.replay.elements import witnessed_balls
from verify.replay.filter.exact import Coefficients
from verify.replay.filter.series_plan import SeriesRegion
from verify.replay.intervals import TWO, ZERO, Interval, point
from verify.replay.log import Json, Log
from verify.replay.shapes import STEP_BALLS, STEP_DEGREE, STEP_EXPONENT, require_floats

_NARROW_STATE = TWO**-100  # Of the terms' sizes.


def recheck_steps(
    witness: Json,
    shown: Json,
    theta: Fraction,
    polynomial: Coefficients,
    region: SeriesRegion | None,
    beyond: Fraction,
    log: Log,
) -> None:
    """`shown` is a value's part of the witness. `beyond` bounds what the polynomial leaves out."""
    steps, row = shown["steps"], shown["steps"]["row"]
    lists = [steps["states"], *steps["neighbours"].values()]
    if (
        sum(len(own) for rows in lists for own in rows) > 2 * STEP_BALLS
        or len(lists[0]) > STEP_DEGREE + 1
    ):
        raise ValueError("the witness has more states than any that verify writes")
    if row not in shown["rows"]:
        return
    states, (a, e) = _states(steps["states"]), steps["entries"]
    require_floats([*a, *e], len(a) + len(e))
    weights = [Fraction(x) + theta * Fraction(y) for x, y in zip(a, e or [0] * len(a), strict=True)]
    centre, half, delta = (region.centre, region.scale / 2, region.delta) if region else (0, 1, 0)
    x = (point(Fraction(float(own))) for own in witness["input"][str(row)])
    holds = all(map(Interval.meets, states[0], x)) and len(states) == polynomial.degree + 1
    for k, read in ((int(k), _states(own)) for k, own in steps["neighbours"].items()):
        back = delta * half**2 * {1: 0, 2: 2}.get(k, 1)
        factors, rows = [*weights, -centre, -back], [*read, states[k - 1], states[k - 2]]
        for state, given in zip(states[k], zip(*rows, strict=True), strict=True):
            holds &= state.meets(_combination(zip(factors, given, strict=True)))

    is_narrow = bool(steps["neighbours"])
    scales = [Fraction(1, 2) / half**k if region and k else 1 for k in range(len(states))]
    balls, is_scalar = witnessed_balls(shown, row), polynomial.is_scalar
    columns = range(len(states[0])) if is_scalar else witness.get("columns") or range(len(balls))
    for column, ball in zip(columns, balls, strict=False):
        terms = [
            (Fraction(top, bottom) * scale, state[column if is_scalar else at])
            for state, scale, bottom, matrix in zip(states, scales, *polynomial[1:], strict=False)
            for at, top in enumerate(matrix[0 if is_scalar else column])
        ]
        low, high = _combination(terms)
        holds &= ball.meets(Interval(low - beyond, high + beyond))
        is_narrow &= high - low <= _NARROW_STATE * sum(abs(c * own.low) for c, own in terms)
    log.require(holds, f"the steps of row {row} do not give its truth")
    log.parts += is_narrow
    log.leave("the neighbours' states, in the steps of a row whose cone is too large")


def _states(texts: list[list[str]]) -> list[list[Interval]]:
    def ball(text: str) -> Interval:
        centre, radius, exponent = map(int, text.split(), (16, 16, 10))
        if abs(exponent) > STEP_EXPONENT or radius < 0 or len(text) > 200:
            raise ValueError("a state is not one that verify writes")
        return Interval((centre - radius) * TWO**exponent, (centre + radius) * TWO**exponent)

    return [list(map(ball, own)) for own in texts]


def _combination(terms: Iterable[tuple[Fraction | int, Interval]]) -> Interval:
    ends = [sorted((factor * low, factor * high)) for factor, (low, high) in terms]
    return Interval(sum((own[0] for own in ends), ZERO), sum((own[1] for own in ends), ZERO))
