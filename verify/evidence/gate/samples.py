"""How many independent errors an output has, as its trial runs show. This is an estimate."""

import itertools
from collections.abc import Iterator

import numpy as np

from verify.backends import open_backend
from verify.checking.case import Case
from verify.checking.protocol.truth import Deviations
from verify.choices import BackendChoice
from verify.evidence.gate.accuracy import Freedom
from verify.numerics.arrays import Floats, finite_or_zero

_PAIRS = 4  # Pairs of trial runs. The two of a pair evaluate in one way, and round differently.
_TURNED_RUNS = 8  # Each turns a lone doubtful comparison half the time.
_FELT = 2  # Turned comparisons matter to a figure if they can multiply it by so much.
_QUANTILE = 7 / 8  # If they leave this one alone, they reach too few elements to move the quartile.


def degrees_of_freedom(case: Case, output: int, backend: BackendChoice = "cpu") -> Freedom:
    """Estimate n, taking the squared norm of an output's rounding error as a chi-square(n)."""
    return _of(next(itertools.islice(_runs(case, backend), output, None)))


def degrees_of_each(case: Case, backend: BackendChoice) -> list[Freedom]:
    return list(map(_of, _runs(case, backend)))


def _runs(case: Case, backend: BackendChoice) -> Iterator[Deviations]:
    return (own for truth in case.plan().truths(open_backend(backend)) for own in truth.trials())


@np.errstate(all="ignore")
def _of(runs: Deviations) -> Freedom:
    """The difference of two runs has their rounding errors, and none of what all runs share.

    A turned comparison may have any size, so a figure that feels one shows nothing.
    """
    run = runs.unturned or (lambda n: runs.run(n * runs.ways + n % _PAIRS % runs.ways))
    errors = [finite_or_zero(run(n) - run(n + _PAIRS)) for n in range(_PAIRS)]
    count = min(_freedom(errors, axis) for axis in (0, 1))  # Either axis may share errors.
    if not runs.has_steps:
        return Freedom(count)
    turned = (_sizes(runs.run(2 * n + 1) - run(0)) for n in range(_TURNED_RUNS))
    rounded = np.max(list(map(_sizes, errors)), axis=0)
    norm, largest, quantile = ~(np.max(list(turned), axis=0) <= _FELT * rounded)
    return Freedom(0.0, None if quantile else count) if norm or largest else Freedom(count)


def _sizes(error: Floats) -> list[float]:
    each = np.abs(finite_or_zero(error))
    largest = float(each.max())
    norm = largest and largest * float(np.linalg.norm(each / largest))
    return [norm, largest, float(np.quantile(each, _QUANTILE))]


def _freedom(errors: list[Floats], axis: int) -> float:
    """Two independent errors with n degrees of freedom have a mean squared cosine of 1 / n."""
    errors = [error / np.abs(error).max() for error in errors]
    units = [error / np.linalg.norm(error) for error in errors if np.isfinite(error).all()]
    squares = [np.square((a * b).sum(axis=axis)).sum() for a, b in itertools.combinations(units, 2)]
    return len(squares) / float(sum(squares)) if any(squares) else np.inf
