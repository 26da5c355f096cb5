"""Bounds on the powers of A + theta E and on their derivatives, over the whole range of theta.

docs/error-analysis/planning.md has the proofs. All Decimal arithmetic here runs inside `upward()`.
"""

import itertools
import operator
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from verify.numerics.arrays import Indices, Objects, Sparse
from verify.numerics.jit import THREADS
from verify.numerics.outward import ONE, ZERO, gamma, root, two_to, upward
from verify.operations.filter.plan.balance import balance
from verify.operations.filter.plan.majorant import Majorant, normalised
from verify.operations.filter.plan.signed import signed_norm
from verify.operations.filter.problem import Filter
from verify.progress import track

THEOREMS = {
    "norm": "The 2-norm is submultiplicative.",
    "crouzeix-palencia": "The numerical range is a (1 + sqrt 2)-spectral set "
    "(Crouzeix and Palencia, SIAM J. Matrix Anal. Appl. 38, 2017).",
    "crouzeix": "|B^k|_2 <= 2 r^k if the numerical radius of B is at most r "
    "(Berger's power inequality, 1965).",
    "power": "|M|_2^2 <= |M|_1 |M|_inf, for M the k-th power of |A| + max|theta| |E|.",
}

_HALF_OF_EULER = Decimal("1.35915")  # Above e / 2.
_CONCURRENT_ENTRIES = range(1 << 20, 1 << 25)  # More would need too much memory.

_Start = Callable[..., Callable[[], Any]]  # Starts a function, and gives what waits for its result.
_Found = tuple[dict[str, Objects], dict[str, Decimal], Objects]


class Growth(NamedTuple):
    name: str
    balanced: bool
    # [0, k] >= |B^k|_2 and [1, k] >= |d(B^k)/dtheta|_2, where B = A + theta E.
    powers: Objects
    disc: Decimal | None  # The norm or the numerical radius, if the bound is a power of it.


class PowerBounds(NamedTuple):
    growths: list[Growth]
    kappa: Decimal  # The condition number of the balancing.
    step: Objects  # Bounds on the 2-norms of |A| + |theta| |E| and of |E|.

    def least(self, name: str | None = None) -> Objects:
        """The best bound on each power, among the bounds with this name or among all."""
        kinds = [growth.powers for growth in self.growths if name in (None, growth.name)]
        least: Objects = np.minimum.reduce(kinds)
        return least


def bound_powers(problem: Filter, degree: int) -> PowerBounds:
    envelope = problem.pencil.envelope(problem.reach)
    with _tasks(envelope.nnz) as start:
        balancing = start(balance, envelope)
        pending = [_in_coordinates(problem, envelope, None, degree, start)]
        exponents = balancing()
        if spread := int(exponents.max() - exponents.min()):
            pending.append(_in_coordinates(problem, envelope, exponents, degree, start))
        found = [finish() for finish in track(pending, "Planning")]
    (plain, discs, step), (balanced, balanced_discs, _), kappa = found[0], found[-1], two_to(spread)
    growths = [Growth(name, False, powers, discs.get(name)) for name, powers in plain.items()]
    for name, powers in balanced.items():
        carried_back = powers * kappa
        carried_back[0, 0] = ONE
        growths.append(Growth(name, True, carried_back, balanced_discs.get(name)))
    return PowerBounds(growths, kappa, step)


def step_norms(problem: Filter) -> Objects:
    """Bound the 2-norms of |A| + |theta| |E| and of |E|, as in `PowerBounds.step`."""
    matrices = (problem.pencil.envelope(problem.reach), problem.direction)
    return np.array([ZERO if m is None else Majorant.of(m).norm() for m in matrices], dtype=object)


@contextmanager
def _tasks(entries: int) -> Iterator[_Start]:
    """Parts of each task are serial, so with many cores several run at once."""

    def run(function: Callable[..., Any], *arguments: Any) -> Any:
        with upward():
            return function(*arguments)

    if entries not in _CONCURRENT_ENTRIES or THREADS < 4:
        yield lambda *task: itertools.repeat(run(*task)).__next__
        return
    with ThreadPoolExecutor(THREADS // 2) as pool:
        yield lambda *task: pool.submit(run, *task).result


def _in_coordinates(
    problem: Filter, envelope: Sparse, exponents: Indices | None, degree: int, start: _Start
) -> Callable[[], _Found]:
    rectangle = start(_rectangle, problem.operator, exponents)
    majorant = Majorant.of(envelope, exponents)
    rows = start(majorant.row_sums_of_powers, degree)
    columns = start(majorant.transpose.row_sums_of_powers, degree)
    norms, symmetric = start(_norms, problem, majorant, exponents), start(_radius, majorant)

    def finish() -> _Found:
        (unsigned, norm, along, widened), sums = norms(), zip(rows(), columns(), strict=True)
        radius = min(norm, rectangle() + widened, symmetric())
        return _bounds(unsigned, norm, along, radius, [root(r * c) for r, c in sums])

    return finish


def _norms(problem: Filter, majorant: Majorant, exponents: Indices | None) -> tuple[Decimal, ...]:
    """Of the majorant, of B and of |E|; and what theta E adds to a numerical radius."""
    unsigned, e = majorant.norm(), problem.direction
    norm = signed_norm(problem.operator, exponents, unsigned)
    if e is None:
        return unsigned, norm, ZERO, ZERO
    along, reach = Majorant.of(e, exponents).norm(), Decimal(problem.reach)
    norm = min(unsigned, norm + reach * signed_norm(e, exponents, along))
    return unsigned, norm, along, reach * min(along, _rectangle(e, exponents))


def _radius(majorant: Majorant) -> Decimal:
    """The numerical radius is at most that of the majorant, which is its symmetric part's."""
    doubled = majorant.matrix + majorant.transpose.matrix
    return Majorant.of(doubled, factor=majorant.scale * (1 + gamma(2)) / 2).radius()


def _bounds(
    unsigned: Decimal, norm: Decimal, along: Decimal, radius: Decimal, powers: list[Decimal]
) -> _Found:
    degree = len(powers) - 1
    bounds = {
        "norm": _with_slopes(_geometric(norm, degree), along),
        "crouzeix-palencia": _spectral_set(1 + root(Decimal(2)), radius, along, degree),
        "crouzeix": _spectral_set(Decimal(2), radius, along, degree),
        "power": _with_slopes(powers, along),
    }
    return bounds, {"norm": norm, "crouzeix": radius}, np.array([unsigned, along], dtype=object)


def _rectangle(matrix: Sparse, exponents: Indices | None) -> Decimal:
    """A bound on the numerical radius: the far corner of a rectangle around the numerical range.

    Its sides are the spectral radii of the symmetric and skew parts, each entry of which is
    rounded once. What underflowed in normalising has a norm below 2^-1000.
    """
    unit, exponent = normalised(matrix, exponents)
    mirror = unit.T.tocsr()
    real, imaginary = (
        Majorant.of(part, factor=(1 + gamma(2)) / 2).radius()
        for part in (unit + mirror, unit - mirror)
    )
    return two_to(exponent) * (root(real * real + imaginary * imaginary) + two_to(-1000))


def _geometric(ratio: Decimal, degree: int) -> list[Decimal]:
    return list(itertools.accumulate([ratio] * degree, operator.mul, initial=ONE))


def _with_slopes(powers: list[Decimal], along: Decimal) -> Objects:
    """Add the derivative's bounds: d(B^k) is the sum over j < k of B^j E B^(k-1-j)."""
    table = np.array([powers, [ZERO] * len(powers)], dtype=object)
    if along:
        for k in range(1, len(powers)):
            table[1, k] = along * (table[0, :k] @ table[0, k - 1 :: -1])
    return table


def _spectral_set(constant: Decimal, radius: Decimal, along: Decimal, degree: int) -> Objects:
    """K r^k, and for the derivative also K (r + t |E| / 2)^k / t at its best t.

    That minimum is K |E| k r^(k-1) (1 + 1/(k-1))^(k-1) / 2, and the last power is below e.
    """
    geometric = _geometric(radius, degree)
    table = _with_slopes([ONE] + [constant * power for power in geometric[1:]], along)
    for k in range(2, degree + 1):
        table[1, k] = min(table[1, k], constant * along * k * geometric[k - 1] * _HALF_OF_EULER)
    return table
