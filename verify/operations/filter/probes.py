"""Small problems on which the usual mistakes of a filter kernel show."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from verify.checking.protocol.plan import NoProbes, Probe
from verify.io.entries import assemble
from verify.numerics.arrays import Floats, Objects, Sparse
from verify.numerics.formats import Format
from verify.numerics.outward import LARGEST, float_above
from verify.operations.filter import caps
from verify.operations.filter.plan.planner import Decision, decide
from verify.operations.filter.polynomial import Polynomial, times_coefficient
from verify.operations.filter.problem import AsStored, Filter, Theta


class _Kind(NamedTuple):
    name: str
    rows: int
    degree: int
    channels: int | None = None  # None keeps the case's own.
    hub: bool = False
    empty: bool = False


# Every A and C is asymmetric, and no E commutes with its A or shares its pattern.
_KINDS = (
    _Kind("asymmetric", 8, 3),
    _Kind("empty rows", 13, 2, empty=True),
    _Kind("odd size", 263, 2),
    _Kind("hub row", 1031, 1, hub=True),
    _Kind("three channels", 33, 4, channels=3),
    _Kind("one row", 1, 2),
)
_REAL_THETA, _WHOLE_THETA = Theta("-3/8", Fraction(-3, 8)), Theta("-2", Fraction(-2))


def probes(decision: Decision, named: Collection[str], result: Format) -> list[Probe]:
    """A function that is not handed C keeps the case's coefficients, and gets no exact probes."""
    problem, found = decision.problem, []
    whole = 2 ** min(kind.precision for kind in (*problem.arithmetic.formats, result))
    for kind, random in _kinds(problem, named):
        if "C" in named and (exact := _exact(problem, kind, whole, random)):
            found.append(Probe(f"{kind.name}, exact", exact, {"max_abs": 0}))
        real = _draw(problem, kind, random, whole=False)
        real = real if "C" in named else _as_built(real, decision)
        found.append(Probe(kind.name, real, None))
    return found


def drawn(problem: Filter, named: Collection[str]) -> Iterator[tuple[str, Filter]]:
    """One probe of each kind, on numbers that round."""
    for kind, random in _kinds(problem, named):
        yield kind.name, _draw(problem, kind, random, whole=False)


def _kinds(problem: Filter, named: Collection[str]) -> Iterator[tuple[_Kind, np.random.Generator]]:
    needed = ("A", "X", "E", "theta")[: 2 * problem.parts]
    if missing := [name for name in needed if name not in named]:
        raise NoProbes(f"the function does not take {' or '.join(missing)}")
    for seed, kind in enumerate(_KINDS):
        may_vary = "C" in named and problem.is_narrow and problem.channels not in (1, kind.channels)
        if may_vary or not kind.channels:
            yield kind, np.random.default_rng(seed)


def _draw(problem: Filter, kind: _Kind, random: np.random.Generator, whole: bool) -> Filter:
    size, channels = kind.rows, kind.channels or problem.widths[0]
    has_matrices = problem.is_narrow or problem.has_own_columns
    height, width = (kind.channels or problem.channels, channels) if has_matrices else (1, 1)

    def numbers(*shape: int) -> Floats:
        sizes = random.integers(1, 3, shape) if whole else random.uniform(0.25, 1, shape)
        return np.asarray(sizes * random.choice([-1.0, 1.0], shape))

    def matrix(per_row: int) -> Sparse:
        present = np.zeros((size, size), bool)
        present[np.arange(size).repeat(per_row), random.integers(size, size=size * per_row)] = True
        present[size // 2] |= kind.hub
        present[[0, size // 2, -1]] &= not kind.empty
        rows, columns = np.nonzero(present)
        values = numbers(len(rows))
        values = values if whole else values / present.sum(axis=1)[rows]
        return assemble(size, rows, columns, values)

    # Integers have two to a row and column of C, so that their sums stay small.
    terms = numbers(min(kind.degree + 1, caps.COEFFICIENTS // (height * width)), height, width)
    terms = terms * (np.eye(height, width) + np.eye(height, width, 1)) if whole else terms / width
    has_derivative, strides = problem.direction is not None, problem.as_stored.strides
    return replace(
        problem,
        operator=matrix(2),
        values=problem.storage.round(numbers(size, channels)),
        stages=(Polynomial.of([[list(map(Fraction, row)) for row in c] for c in terms]),),
        truncation=Fraction(0),
        direction=matrix(1) if has_derivative else None,
        thetas=(_WHOLE_THETA if whole else _REAL_THETA,) if has_derivative else problem.thetas,
        graph=None,
        as_stored=AsStored(strides=strides and strides.for_any_shape()),
    )


def _exact(problem: Filter, kind: _Kind, limit: int, random: np.random.Generator) -> Filter | None:
    """A probe on integers so small that no sum rounds. It shrinks to fit, or is None."""
    while _peak(probe := _draw(problem, kind, random, whole=True)) > limit:
        if kind.degree > 1:
            kind = kind._replace(degree=kind.degree - 1)
        elif kind.hub and kind.rows > 8:
            kind = kind._replace(rows=kind.rows // 2)
        else:
            return None
    return probe


def _peak(problem: Filter) -> float:
    """The largest element of any Horner state or power, evaluated in absolute values."""
    b, x = abs(problem.operator), np.abs(problem.input)
    e = 0 * b if problem.direction is None else abs(problem.direction)
    b = b + problem.reach * e
    state: tuple[Any, ...] = (np.zeros(problem.shape),) * 2
    power, peak = (x, 0 * x), 0.0
    for c in np.abs(problem.polynomial.words.high[::-1]):
        state = b @ state[0] + times_coefficient(x, c), b @ state[1] + e @ state[0]
        peak = max(peak, *(part.max() for part in (*state, *power)))
        power = b @ power[0], b @ power[1] + e @ power[0]
    return peak


def _as_built(probe: Filter, decision: Decision) -> Filter:
    """Give a probe the case's coefficients, and scale its powers to grow about as the case's."""
    problem, degree = decision.problem, decision.degree
    rate = float(decision.chosen.growth.powers[0, degree]) ** (1 / degree) if degree else 1.0
    largest = max(float(problem.pencil.envelope(problem.reach).data.max(initial=0)), 1.0)
    factor = min(rate, largest) / 2 or 0.5
    direction = None if probe.direction is None else probe.direction * factor
    probe = replace(
        probe, operator=probe.operator * factor, direction=direction, stages=problem.stages
    )
    if degree >= probe.polynomial.degree:
        return probe
    return allowing_tail(probe, [choice.tails[:, degree] for choice in decide(probe).choices])


def allowing_tail(probe: Filter, tails: list[Objects]) -> Filter:
    """Allow the least of these tails, since a function may stop at its case's degree."""
    return replace(probe, truncation=Fraction(min(float_above(min(map(max, tails))), LARGEST)))
