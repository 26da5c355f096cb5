"""Finds regions that bound a series: ellipses around the numerical range, and discs in a norm.

Estimates only choose among them. Call inside `upward()`.
"""

import math
from collections.abc import Iterator
from decimal import Decimal
from fractions import Fraction

import numpy as np
from scipy.sparse import eye_array

from verify.numerics.arrays import Floats, is_symmetric
from verify.numerics.outward import LARGEST, ONE, ZERO, gamma, rounded, two_to
from verify.operations.filter import caps
from verify.operations.filter.plan.balance import balance
from verify.operations.filter.series.basis import Basis, Rectangle
from verify.operations.filter.series.functions import Exp, Function
from verify.operations.filter.series.plan.expansion import degree_for, peak
from verify.operations.filter.series.plan.growth import Growth
from verify.operations.filter.series.plan.norm import SPREAD, StateNorm
from verify.operations.filter.series.plan.rectangle import NumericalRange
from verify.operations.filter.series.problem import Series

_BITS = 30  # A chosen basis' centre and scale have this many bits.
# How far an ellipse extends beyond its rectangle, over the rectangle's half width.
_OVERSHOOTS = [m * Fraction(2) ** e for e in range(-24, 5) for m in (1, Fraction(3, 2))]
# A margin is a multiple of the half width over this. With less, U_k is bounded by 45 at best.
_MARGIN_STEPS = 4096
AMPLIFICATION = 1024  # A lower degree is not worth rounding errors larger by this factor.


def regions(problem: Series) -> tuple[list[Growth], NumericalRange]:
    """The regions to try, and the numerical range of A without balancing."""
    plain = NumericalRange(problem.operator, StateNorm(), _hints(problem))
    growths = list(_around_range(problem, StateNorm(), plain))
    e = problem.direction
    # For a symmetric matrix, no other region can be smaller than the numerical range.
    if not (plain.is_symmetric and (e is None or is_symmetric(e))):
        for norm in _balancings(problem):
            growths += _around_range(problem, norm, NumericalRange(problem.operator, norm))
        growths += _discs(problem, problem.function) if problem.function else ()
    return growths, plain


def _degrees(problem: Series) -> Floats:
    assert problem.graph
    weights = problem.graph.weights
    sums = np.asarray((weights / weights.data.max(initial=1e-300)).sum(axis=1))
    return np.where(sums > 0, sums, 1.0)


def _hints(problem: Series) -> list[Floats]:
    is_normalised = problem.graph and problem.graph.transform.startswith("normalized")
    return [np.sqrt(_degrees(problem))] if is_normalised else []


def _balancings(problem: Series) -> Iterator[StateNorm]:
    """Weighted norms to try. A random walk on an undirected graph is symmetric in one."""
    graph = problem.graph
    if graph and graph.transform == "random-walk" and is_symmetric(graph.weights):
        yield StateNorm.weighted(1 / np.sqrt(_degrees(problem)))
        return
    exponents = balance(problem.pencil.envelope(problem.reach))
    if exponents.min() < exponents.max():
        yield StateNorm.weighted(np.ldexp(1.0, np.minimum(exponents.max() - exponents, SPREAD)))


def _along(problem: Series, norm: StateNorm) -> Decimal:
    return ZERO if problem.direction is None else norm.of_matrix(problem.direction)


def _around_range(problem: Series, norm: StateNorm, found: NumericalRange) -> Iterator[Growth]:
    if problem.basis:
        _fit_interval(found, problem.basis, problem.polynomial.degree)
    elif problem.function:
        _fit_function(found, problem.function)
    region, along = found.rectangle, _along(problem, norm)
    if problem.direction is not None and problem.reach:  # W(A + theta E) lies in W(A) + theta W(E).
        moved = NumericalRange(problem.direction, norm).rectangle
        thetas = [theta.value for theta in problem.thetas]
        ends = [theta * end for theta in (min(thetas), max(thetas)) for end in moved[:2]]
        height = region.height + Fraction(problem.reach) * moved.height
        region = Rectangle(region.low + min(ends), region.high + max(ends), height)

    def growth(name: str, basis: Basis) -> Growth:
        radius = max(basis.radius(region), two_to(-_BITS))
        return Growth(name, basis, norm, radius, ONE, along, region)

    if problem.basis:
        yield growth("ellipse", problem.basis)
    elif function := problem.function:
        ellipses = [growth("ellipse", basis) for basis in _ellipses(region)]
        yield _best(function, ellipses, rounded(problem.truncation))
        if region.height * 16 > region.high - region.low:
            yield growth("disc", _disc(region))


def _fit_interval(found: NumericalRange, basis: Basis, degree: int) -> None:
    """Try to prove that the interval holds the numerical range.

    Where Gershgorin's discs already fit, |A| is small, so proving a margin is not worth a
    factorisation.
    """
    harmless = basis.harmless_excess(degree)
    if basis.corner(found.rectangle)[0] > 1 + harmless / basis.scale and found.is_affordable:
        _prove_margin(found, basis)
    for sign, end in zip((1, -1), basis.interval, strict=True):
        if _excess(found, sign, end) > harmless and not found.prove(sign, end):
            found.tighten(sign, harmless, True)


def _prove_margin(found: NumericalRange, basis: Basis) -> None:
    """Prove most of the estimated margin at both ends. With no margin, U_k grows like k."""
    (low, high), (least, most) = basis.interval, found.estimated()
    step = basis.scale / _MARGIN_STEPS
    margin = (round(min(least - low, high - most) / step) - 1) * step
    if margin <= 0:
        return
    for sign, end in ((1, low), (-1, high)):
        for inner in (end + sign * margin, end + sign * margin / 2):  # The estimate may be short.
            if _excess(found, sign, inner) <= 0 or found.prove(sign, inner):
                break


def _excess(found: NumericalRange, sign: int, end: Fraction) -> Fraction:
    """How far the low (1) or the high (-1) end sticks out beyond this."""
    return sign * (end - (found.rectangle.low if sign > 0 else found.rectangle.high))


def _fit_function(found: NumericalRange, function: Function) -> None:
    """Tighten both ends. One decides how large the function may be; the other, the degree."""
    (low, high, _), parameter = found.rectangle, function.parameter
    if not parameter:
        return
    if isinstance(function, Exp):
        steep, gain = (-1 if parameter > 0 else 1), 1 / abs(parameter)
    else:
        is_inside = low <= 1 / parameter <= high and found.is_affordable
        middle = sum(found.estimated() if is_inside else (low, high), Fraction(0)) / 2
        steep = -1 if 1 / parameter > middle else 1
        gain = max(low - 1 / parameter, 1 / parameter - high, Fraction(0)) / 4
    found.tighten(steep, min(gain, (high - low) / 16), gain < (high - low) / 16)
    found.tighten(-steep, (high - low) / 16, False)


def _short(value: Fraction, size: Fraction) -> Fraction:
    """Round the value to `_BITS` bits, relative to `size`."""
    step = Fraction(2) ** (size.numerator.bit_length() - size.denominator.bit_length() - _BITS)
    return round(value / step) * step


def _least_size(*sizes: Fraction) -> Fraction:
    return max((max(map(abs, sizes)) or Fraction(1)) / 2**_BITS, Fraction(1, 2**1000))


def _basis(centre: Fraction, across: Fraction, up: Fraction) -> Basis:
    """The basis whose ellipse of r = 1 has about these half axes."""
    delta = (across - up) / (across + up)
    focus = Fraction(round(math.sqrt(abs(delta)) * 2**20), 2**20) * (1 if delta > 0 else -1)
    return Basis(_short(centre, across + up), _short(across + up, across + up), focus)


def _ellipses(region: Rectangle) -> list[Basis]:
    """Ellipses through the rectangle's corners, or one segment if the rectangle is thin."""
    centre, half = (region.low + region.high) / 2, (region.high - region.low) / 2
    if region.height <= max(half / 2**40, least := _least_size(*region)):
        return [_basis(centre, max(half, least), Fraction(0))]
    if half <= region.height / 2**40:
        return [_basis(centre, Fraction(0), region.height)]
    return [
        _basis(centre, half * (1 + more), region.height * Fraction(math.sqrt(stretch)))
        for more in _OVERSHOOTS
        for stretch in [(1 + more) ** 2 / (more * (2 + more))]
    ]


def _disc(region: Rectangle) -> Basis:
    half = (region.high - region.low) / 2
    size = max(half, region.height, _least_size(*region))
    radius = size * Fraction(math.sqrt((half / size) ** 2 + (region.height / size) ** 2) or 1)
    return _basis(region.low + half, radius, radius)


def _best(function: Function, growths: list[Growth], budget: Decimal) -> Growth:
    """The region of least estimated degree, among those on which the function stays small."""
    if len(growths) == 1:
        return growths[0]
    peaks = [(top, growth) for growth in growths if (top := peak(function, growth)) is not None]
    if not peaks:
        return growths[0]
    most = min(top for top, _ in peaks) * AMPLIFICATION / 16

    def cost(entry: tuple[Decimal, Growth]) -> tuple[int, Decimal]:
        degree = degree_for(function, entry[1], budget, caps.TRUTH_DEGREE)
        return caps.TRUTH_DEGREE + 1 if degree is None else degree, entry[0]

    return min((entry for entry in peaks if entry[0] <= most), key=cost)[1]


def _discs(problem: Series, function: Function) -> Iterator[Growth]:
    """Discs in three norms, about 0 or Gershgorin's middle. A shift rounds the diagonal once."""
    a, rows = problem.operator, problem.rows
    diagonal, sizes = a.diagonal(), abs(a)
    norms = {
        "norm": StateNorm(),
        "1-norm": StateNorm.by_rows("1", rows),
        "infinity-norm": StateNorm.by_rows("infinity", rows),
    }
    for name, norm in norms.items():
        with np.errstate(all="ignore"):
            sums: Floats = sizes.sum(axis=0 if norm.order == "1" else 1)
            radii = sums - np.abs(diagonal)
            low, high = float((diagonal - radii).min()), float((diagonal + radii).max())
        centres, along, found = {Fraction(0)}, _along(problem, norm), []
        if 0 < high - low < LARGEST / 4 and abs(low + high) < LARGEST / 4:
            centres.add(Fraction(float(_short(Fraction(low + high) / 2, Fraction(high - low)))))
        for centre in sorted(centres, key=abs):
            shifted = (a - float(centre) * eye_array(rows)).tocsr() if centre else a
            bound = norm.of_matrix(shifted) * (1 + gamma(2)) + Decimal(problem.reach) * along
            size = max(Fraction(bound), _least_size(centre, Fraction(bound)))
            basis = Basis(centre, 2 * _short(size, size), Fraction(0))
            radius = rounded(2 * size / basis.scale)
            found.append(Growth(name, basis, norm, radius, Decimal("0.5"), along))
        yield _best(function, found, rounded(problem.truncation))
