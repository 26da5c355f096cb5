"""Whether an output is less accurate than its baseline. docs/gate.md gives the rules.

Another order of the same sums gives other errors of the same kind, and half the time larger ones.
That a figure has risen is proved. That it has risen by more than such chance is an estimate.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from verify.checking.certificate import Bounds, Output
from verify.numerics.formats import FORMATS
from verify.text import lower, upper

_DEVIATIONS = 4  # A rise of so many standard deviations is not put down to chance.
_FACTOR = 4  # The largest error may rise so many times.
_GROSS = 64  # So large a rise is never put down to chance.
_FEW = 16  # Independent errors: with fewer, the shares are too much a matter of chance themselves.
_VISIBLE = 1.001  # Where truncation or the last rounding is most of an error, order moves it less.
_ALGORITHM = 2  # Another algorithm in the same arithmetic may well have so many times the error.


class Freedom(NamedTuple):
    """How many independent errors decide a figure."""

    norm: float  # And the largest error. It is 0 if a turned comparison may decide them.
    quartile: float | None = None  # Only where it must stand in for those two.


def loss(
    was: Output,
    now: Output,
    then: Sequence[float],
    today: Sequence[float],
    by_design: bool,
    rows: int | None,
) -> str | None:
    """Describe how the output has lost accuracy, or return None if it has not.

    `then` and `today` are the shares of the squared error in each block of elements. With
    `by_design`, no rise in the error's norm is put down to chance. `rows` is the number of rows if
    only whole rows have independent errors, and None if each element has.
    """
    if rows:
        then, today = _by_rows(then, rows), _by_rows(today, rows)
    chance = _chance_factor(then, bool(rows))
    if (rise := _rise(was.frobenius, now.frobenius)) > _VISIBLE and (
        by_design or rise > chance or _rose_throughout(rise, then, today, bool(rows))
    ):
        return _risen("the error over |X|", was.frobenius, now.frobenius)
    if _rise(was.max_abs, now.max_abs) > (min(_FACTOR * chance, _GROSS) if rows else _FACTOR):
        return _risen("the largest error", was.max_abs, now.max_abs)
    shares = was.correctly_rounded, now.correctly_rounded
    mean = sum(shares) / 2
    deviation = math.sqrt(2 * mean * (1 - mean) / (rows or now.elements))
    is_better = _rise(now.frobenius, was.frobenius) > 1
    if shares[0] - shares[1] > _DEVIATIONS * deviation and was.dtype == now.dtype and not is_better:
        return f"{shares[1]:.2%} of the elements are correctly rounded, and {shares[0]:.2%} were"
    return None


def clear_loss(was: Output, now: Output, freedom: Callable[[], Freedom]) -> str | None:
    """As `loss`, where a kernel may follow any algorithm.

    Chance has no cap here: with one error, as in a scalar, the baseline's may be near zero.
    """
    figures = {
        "the error over |X|": (was.frobenius, now.frobenius, _ALGORITHM),
        "the largest error": (was.max_abs, now.max_abs, _ALGORITHM * _FACTOR),
    }
    for name, (before, after, factor) in figures.items():
        rise = _rise(before, after)
        if rise > factor and rise > factor * _fisher_ratio(freedom().norm):
            return _risen(name, before, after)
    before, after = _upper_quartile(was, now.dtype), _upper_quartile(now, now.dtype)
    rise = _rise(before, after)
    count = freedom().quartile if rise > _ALGORITHM else None
    if count and rise > _ALGORITHM * _fisher_ratio(count):
        return _risen("the upper quartile of the errors in ulps", before, after)
    return None


def _upper_quartile(output: Output, dtype: str) -> Bounds:
    """The ends of its bin in the histogram, in ulps of that type."""
    if output.profile and {output.dtype, dtype} <= FORMATS.keys():
        start, end = 0.0, FORMATS[output.dtype].unit / FORMATS[dtype].unit / 2
        for count in itertools.accumulate(map(int, output.profile.ulps.split())):
            if count >= 3 / 4 * output.elements:
                return start, end
            start, end = end, 2 * end
    return 0.0, None


def is_amplified_chance(was: Output, now: Output, then: Sequence[float], freedom: float) -> bool:
    """Whether a loss is within chance after all, since few roundings make most of the error.

    A hub may carry one rounding into all its neighbours, which the shares take for many errors.
    `freedom` counts the independent ones.
    """
    if freedom >= max(_FEW, 1 / (math.hypot(*then) or 1.0) ** 2):  # Half of what the shares show.
        return False
    chance = _fisher_factor(freedom)
    most = min(_FACTOR * chance, _GROSS)
    return _rise(was.frobenius, now.frobenius) <= chance and _rise(was.max_abs, now.max_abs) <= most


def _rise(before: Bounds, after: Bounds) -> float:
    """The least that a figure can have been multiplied by."""
    if before[1] is None or not after[0]:
        return 0.0
    return after[0] / before[1] if before[1] else math.inf


def _risen(name: str, before: Bounds, after: Bounds) -> str:
    rise = _rise(before, after)
    times = f" ({lower(rise)} times)" if 2 <= rise < 1e6 else ""
    if rise < 2:
        times = f" (up {lower(100 * (rise - 1))}%)"
    return f"{name} is at least {lower(after[0])}, and was at most {upper(before[1])}{times}"


def _by_rows(shares: Sequence[float], rows: int) -> list[float]:
    """Joins the blocks whose middles lie in one row."""
    count = min(rows, len(shares))
    joined = [0.0] * count
    for block, share in enumerate(shares):
        joined[(2 * block + 1) * count // (2 * len(shares))] += share
    return joined


def _rose_throughout(
    rise: float, then: Sequence[float], today: Sequence[float], evenly: bool
) -> bool:
    """Whether the error rose in too many blocks for chance, even if only slightly.

    If each block were as likely to gain as to lose, the sum of the changes d in the squared error
    would pass t |d|_2 with a probability below exp(-t^2 / 2), by Hoeffding's inequality. That
    holds too if each change is taken over its block's size, as with `evenly`. Then a few rows with
    large errors do not drown out the others.
    """
    if not then or len(then) != len(today):
        return False
    pairs = [(old, rise * rise * new) for old, new in zip(then, today, strict=True) if old or new]
    changes = [(new - old) / (new + old if evenly else 1) for old, new in pairs]
    return sum(changes) > _DEVIATIONS * math.hypot(*changes)


def _chance_factor(shares: Sequence[float], are_rows: bool) -> float:
    """The most that chance may multiply the error's norm by. A gross local loss exceeds it.

    A sum of independent squared errors deviates by about the 2-norm of its terms at most, and a
    difference of two such sums by sqrt(2) times that. Rows may be too few for a normal law, since
    the baseline may be lucky in all of them. So each sum is taken as a chi-square with that
    deviation, and their ratio follows Fisher's F.
    """
    spread = math.hypot(*shares) or 1.0
    if are_rows:
        return _fisher_factor(2 / spread**2)
    return math.sqrt(1 + _DEVIATIONS * math.sqrt(2) * spread)


def _fisher_factor(freedom: float) -> float:
    return min(_fisher_ratio(freedom), _GROSS)


def _fisher_ratio(freedom: float) -> float:
    from scipy.special import fdtri, ndtr

    freedom = min(freedom, 1e9)  # It may be infinite.
    return math.sqrt(fdtri(freedom, freedom, ndtr(_DEVIATIONS))) if freedom else math.inf
