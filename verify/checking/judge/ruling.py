"""The verdict on one output by the proofs alone. Whatever they leave open is undecided."""

import math
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from verify.checking.certificate import CommonFactor, Verdict
from verify.checking.judge.criteria import Accept, Criterion
from verify.checking.judge.elements import Tally
from verify.checking.protocol.problem import OutputSpec
from verify.checking.protocol.truth import ReferenceOutput
from verify.numerics.arrays import Floats, Indices
from verify.numerics.formats import INTEGER
from verify.numerics.outward import DOWN, UP, Interval, float_above, float_below
from verify.text import counted, lower, upper

_COUNTABLE = 1e300  # A larger ratio has a limit of zero, or nearly.
_AS_ZEROS = "it is within [accept], but zeros may be about as near the truth; set a relative limit"
_NOISE = (
    "the error may be a quarter of the truth or more, though rounding could explain that; use an "
    "input whose terms cancel less, and that has no exact ties"
)


class Ruling(NamedTuple):
    verdict: Verdict
    reason: str
    # The rows in which a narrower enclosure could change the verdict.
    open_rows: Indices | None = None


class _Norm(NamedTuple):
    name: str
    found: Interval
    limit: Decimal | Fraction


def rule(
    output: Floats,
    reference: ReferenceOutput,
    found: Tally,
    factor: CommonFactor | None,
    criterion: Criterion,
    input_norm: Interval,
) -> Ruling:
    accept, spec, width = criterion.accept, criterion.spec, output.shape[1]
    worst = int(found.outside[found.excess.argmax()]) if len(found.outside) else found.worst
    row, column = divmod(worst, width)
    place, noun = spec.place(worst), "limit" if accept else "allowance"
    if len(found.outside):
        value, times, balls = (
            float(output[row, column]),
            float(found.excess.max()),
            reference.balls,
        )
        truth = math.ldexp(float(balls.high[row, column]), -balls.scale)
        if criterion.kind.largest < abs(truth) < math.inf:
            how = f"is {value}, and its truth {truth:.6g} is beyond the range of "
            how += criterion.kind.name
        elif not math.isfinite(value):
            how = f"is {value}".replace("nan", "NaN")
        elif criterion.kind is INTEGER:
            how = f"is {value:.0f}, and the truth is {truth:.0f}"
        elif times < _COUNTABLE:
            how = f"is off by at least {lower(times)} times its {noun}"
            if reference.any_order and not accept:
                how += " for any order"
        else:
            how = f"is {value}, and the truth rounds to {truth}"
        count = f"{len(found.outside):,} of {counted(output.size, 'element')}"
        return Ruling("fail", f"{place} {how} ({count} outside)")

    if factor and factor.fits is False:
        return Ruling("fail", _clash(output, reference, factor, spec))

    norms = _norms(reference, found, accept, input_norm)
    for name, size, limit in norms:
        if size.low > limit:
            allowed = upper(limit if isinstance(limit, Fraction) else float_above(limit))
            sizes = f"at least {lower(float_below(size.low))}, and {allowed} is allowed"
            return Ruling("fail", f"the {name} is {sizes}; the worst is {place}")
    has_reason = reference.overflow_signs is not None or reference.is_distribution
    is_unbounded = has_reason and found.largest_allowance.high.is_infinite()
    if found.error_squares.high.is_infinite() or (
        (reference.overflow or is_unbounded) and not accept and len(found.unsettled)
    ):
        return Ruling("undecided", reference.overflow_reason)

    if reference.any_order and len(found.between):
        open_rows = np.unique(np.setdiff1d(found.unsettled, found.between, True) // width)
        count = counted(len(found.between), "element")
        advice = reference.any_order.needed(found.between, found.between_errors)
        reason = (
            f"the error is past its allowance at {count}, as at {place}, but some order of the "
            f"sums allows it; {advice}"
        )
        return Ruling("suspect", reason, open_rows if len(open_rows) else None)

    every_row = np.arange(len(output))
    unproved = [name for name, size, limit in norms if not size.high <= limit]
    if not (accept or _is_telling(reference, found, criterion)):
        is_sure = DOWN.multiply(16, found.error_squares.low) >= found.truth_squares.high
        is_settled = is_sure and bool(found.truth_squares.low) and not len(found.unsettled)
        return Ruling("undecided", _NOISE, None if is_settled else every_row)
    if unproved:
        return Ruling(
            "undecided", f"the enclosure is too wide to bound the {unproved[0]}", every_row
        )
    if len(found.unsettled):
        count = counted(len(found.unsettled), "element")
        reason = (
            f"the enclosure is too wide at {count}, as at {spec.place(int(found.unsettled[0]))}"
        )
        return Ruling("undecided", reason, np.unique(found.unsettled // width))
    if factor and not factor.fits:
        reason = "the enclosure is too wide to tell whether one factor fits each row"
        return Ruling("undecided", reason, np.array([factor.row]))
    if accept and reference.must_beat_zeros and not _beats_zeros(found, criterion):
        return Ruling("undecided", _AS_ZEROS, every_row)
    if accept:
        return Ruling("pass", f"proved within [accept]: {', '.join(accept.table())}")
    if found.largest_allowance.high.is_infinite():
        return Ruling("pass", "the error is as expected, though its worst case has no bound")
    kind = criterion.kind
    narrow = "" if kind.contains(criterion.spec.format) else f", as a {kind.name} result"
    norm = ", and the norm," if reference.norm_allowance.is_finite() else ""
    return Ruling("pass", f"every element{norm} is proved within its allowance{narrow}")


def _clash(
    output: Floats, reference: ReferenceOutput, factor: CommonFactor, spec: OutputSpec
) -> str:
    def off(column: int) -> str:
        place, (high, low, _, scale) = (factor.row, column), reference.balls
        value = float(output[place]) * math.ldexp(1.0, scale)
        return f"{(value - float(high[place]) - float(low[place])) / float(high[place]):+.2e}"

    first, second = factor.columns
    return (
        f"no one factor fits {spec.row_name(factor.row)}: column {first} is off by {off(first)} "
        f"of its truth, and column {second} by {off(second)}, though in any order their sum's "
        "error is the same"
    )


def _norms(
    reference: ReferenceOutput, found: Tally, accept: Accept | None, size: Interval
) -> list[_Norm]:
    error = found.error_squares.root()
    if accept is None:
        return [_Norm("error's Frobenius norm", error, reference.norm_allowance)]
    given = (
        ("error's Frobenius norm over the input's", size, accept.frobenius),
        ("relative error", found.truth_squares.root(), accept.relative),
    )
    return [
        _Norm(name, error.over(base), limit) for name, base, limit in given if limit is not None
    ]


def _half_eta(criterion: Criterion) -> Fraction:
    """A truth up to this rounds to zero."""
    return Fraction(min(criterion.kind.eta, criterion.spec.format.eta)) / 2


def _beats_zeros(found: Tally, criterion: Criterion) -> bool:
    is_zero = found.largest_truth.high <= _half_eta(criterion)
    return is_zero or UP.multiply(2, found.error_squares.high) < found.truth_squares.low


def _is_telling(reference: ReferenceOutput, found: Tally, criterion: Criterion) -> bool:
    """The error is under a quarter of the truth, or the truth is zero as far as can be told.

    No such share can be asked of an index, or of a result that has only a few bits.
    """
    largest, truth = found.largest_truth.high, found.truth_squares.low
    is_zero = UP.multiply(1 << 16, largest) <= found.largest_allowance.low and not truth
    if is_zero or UP.multiply(16, found.error_squares.high) < truth:
        return True
    is_coarse = criterion.kind is INTEGER or largest <= 32 * _half_eta(criterion)
    return is_coarse and _excludes_zeros(reference, found, criterion)


def _excludes_zeros(reference: ReferenceOutput, found: Tally, criterion: Criterion) -> bool:
    """Zeros in place of half the truth, by squares, would fail, or it rounds to them."""
    limit = reference.norm_allowance
    passable = min(found.blind_squares.high, UP.multiply(limit, limit))
    is_zero = found.largest_truth.high <= _half_eta(criterion)
    return is_zero or UP.multiply(2, passable) < found.truth_squares.low
