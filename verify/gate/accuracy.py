"""Whether an output is less accurate than its baseline. docs/gate.md gives the rules.

Another order of the same sums gives other errors of the same kind, and half the time larger ones.
That a figure has risen is proved. That it has risen by more than such chance is an estimate.
"""

import math
from collections.abc import Sequence

from verify.certificate import Bounds, Output
from verify.text import lower, upper

_DEVIATIONS = 4
_FACTOR = 4  # By which the largest error may rise.
_VISIBLE = 1.001  # Where truncation is most of an error, rounding moves it by far less.


def loss(
    was: Output, now: Output, then: Sequence[float], today: Sequence[float], by_design: bool
) -> str | None:
    """`then` and `today` are the shares of the squared error in each block of elements."""
    if (rise := _rise(was.frobenius, now.frobenius)) > 1 and (
        (by_design and rise > _VISIBLE) or _beyond_chance(rise * rise, then, today)
    ):
        return _risen("the error over |X|", was.frobenius, now.frobenius)
    if _rise(was.max_abs, now.max_abs) > _FACTOR:
        return _risen("the largest error", was.max_abs, now.max_abs)
    shares = was.correctly_rounded, now.correctly_rounded
    mean = sum(shares) / 2
    chance = _DEVIATIONS * math.sqrt(2 * mean * (1 - mean) / now.elements)
    is_better = _rise(now.frobenius, was.frobenius) > 1
    if shares[0] - shares[1] > chance and was.dtype == now.dtype and not is_better:
        return f"{shares[1]:.2%} of the elements are correctly rounded, and {shares[0]:.2%} were"
    return None


def _rise(before: Bounds, after: Bounds) -> float:
    """The least that a figure can have been multiplied by."""
    if before[1] is None or not after[0]:
        return 0.0
    return after[0] / before[1] if before[1] else math.inf


def _risen(name: str, before: Bounds, after: Bounds) -> str:
    rise = _rise(before, after)
    times = (
        f" (up {lower(100 * (rise - 1))}%)"
        if rise < 2
        else f" ({lower(rise)} times)"
        if rise < 1e6
        else ""
    )
    return f"{name} is at least {lower(after[0])}, and was at most {upper(before[1])}{times}"


def _beyond_chance(rise: float, then: Sequence[float], today: Sequence[float]) -> bool:
    """Of the squared error, by either of two tests.

    If each block were as likely to gain as to lose, the sum of the changes d would pass t |d|_2
    with a probability below exp(-t^2 / 2), by Hoeffding's inequality. That sees a slight loss in
    many blocks. A gross one in a few is seen against the baseline alone: a sum of independent
    squared errors deviates by about the 2-norm of its terms at most, and a difference of two such
    sums by sqrt(2) times that.
    """
    spread = math.hypot(*then) if then else 1.0
    if then and len(then) == len(today):
        changes = (rise * new - old for old, new in zip(then, today, strict=True))
        if rise - 1 > _DEVIATIONS * math.hypot(*changes):
            return True
    return rise - 1 > _DEVIATIONS * math.sqrt(2) * spread
