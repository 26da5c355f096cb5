"""How many independent errors an output has, as its trial runs show. This is an estimate."""

import functools
import itertools
from collections.abc import Callable, Iterator

import numpy as np

from verify.backends import open_backend
from verify.checking.case import Case
from verify.checking.protocol.truth import Deviations
from verify.choices import BackendChoice
from verify.numerics.arrays import Floats, finite_or_zero

_PAIRS = 4  # Pairs of trial runs. The two of a pair evaluate in one way, and round differently.


def degrees_of_freedom(case: Case, output: int, backend: BackendChoice = "cpu") -> float:
    """Estimate n, taking the squared norm of an output's rounding error as a chi-square(n)."""
    return _of(next(itertools.islice(_runs(case, backend), output, None)))


def degrees_of_each(case: Case, backend: BackendChoice) -> list[float]:
    return list(map(_of, _runs(case, backend)))


def _runs(case: Case, backend: BackendChoice) -> Iterator[Deviations]:
    return (own for truth in case.plan().truths(open_backend(backend)) for own in truth.trials())


def _of(runs: Deviations) -> float:
    """Errors may be shared along either axis. One turned comparison is one error."""
    run = functools.cache(lambda n: runs.run(n * runs.ways + n % _PAIRS % runs.ways))
    return 1.0 if runs.has_steps else min(_freedom(run, axis) for axis in (0, 1))


def _freedom(run: Callable[[int], Floats], axis: int) -> float:
    """Two independent errors with n degrees of freedom have a mean squared cosine of 1 / n.

    The difference of two runs has their rounding errors, and none of what all runs share.
    """
    with np.errstate(all="ignore"):
        errors = [finite_or_zero(run(n) - run(n + _PAIRS)) for n in range(_PAIRS)]
        errors = [error / np.abs(error).max() for error in errors]
        units = [error / np.linalg.norm(error) for error in errors if np.isfinite(error).all()]
        squares = [
            np.square((a * b).sum(axis=axis)).sum() for a, b in itertools.combinations(units, 2)
        ]
    return len(squares) / float(sum(squares)) if any(squares) else np.inf
