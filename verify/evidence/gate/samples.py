"""How many independent errors an output has, as its trial runs show. This is an estimate."""

import itertools

import numpy as np

from verify.backends import open_backend
from verify.checking.case import Case
from verify.checking.protocol.truth import Trials

_PAIRS = 4  # Pairs of trial runs. The two of a pair evaluate in one way, and round differently.


def degrees_of_freedom(case: Case, output: int) -> float:
    """Estimate n, taking the squared norm of an output's rounding error as a chi-square(n)."""
    each = (own for truth in case.plan().truths(open_backend("cpu")) for own in truth.trials())
    return _freedom(next(itertools.islice(each, output, None)))


def _freedom(trials: Trials) -> float:
    """Two independent errors with n degrees of freedom have a mean squared cosine of 1 / n.

    The difference of two runs has their rounding errors, and none of what all runs share.
    """
    with np.errstate(all="ignore"):
        errors = [trials.run(n) - trials.run(n + _PAIRS) for n in range(_PAIRS)]
        errors = [error / np.abs(error).max() for error in errors]
        units = [error / np.linalg.norm(error) for error in errors if np.isfinite(error).all()]
        squares = [
            np.square((a * b).sum(axis=trials.axis)).sum()
            for a, b in itertools.combinations(units, 2)
        ]
    return len(squares) / float(sum(squares)) if any(squares) else np.inf
