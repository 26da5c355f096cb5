"""The verdict on one output. It passes only on proofs; whatever is left open is undecided."""

from typing import NamedTuple

import numpy as np

from verify.arithmetic.outward import float_below, published
from verify.arrays import Floats, Indices
from verify.certificate import Verdict
from verify.judge.elements import Tally
from verify.protocol import Reference
from verify.text import counted, lower, upper

_OVERFLOW = (
    "the powers of the operator overflow binary64, so nothing bounds the error; "
    "scale the operator, the coefficients or the input down"
)
_EMPTY = (
    "the allowance is as large as the result, so an output of zeros would pass too; "
    "use an input whose terms cancel less, or a smaller truncation"
)


class Ruling(NamedTuple):
    verdict: Verdict
    reason: str
    # The rows in which a narrower enclosure could change the verdict.
    open_rows: Indices | None = None


def rule(output: Floats, reference: Reference, found: Tally) -> Ruling:
    error, limit = found.error_squares.root(), reference.norm_allowance
    row, column = divmod(found.worst, output.shape[1])
    place = f"row {row}, column {column}"
    if found.violations:
        if np.isfinite(output[row, column]):
            how = f"is off by at least {lower(found.ratio_low.value)} times its allowance"
        else:
            how = f"is {output[row, column]}".replace("nan", "NaN")
        count = f"{found.violations:,} of {counted(output.size, 'element')}"
        return Ruling("fail", f"{place} {how} ({count} outside)")
    if error.low > limit:
        sizes = (
            f"at least {lower(float_below(error.low))}, and {upper(published(limit))} is allowed"
        )
        return Ruling("fail", f"the error's Frobenius norm is {sizes}; the worst is {place}")
    if reference.overflow:
        return Ruling("undecided", _OVERFLOW)

    truth, every_row = found.truth_squares.root(), np.arange(len(output))
    if not (found.zeros_fail or truth.low > limit or found.truth_is_zero):
        # It is still worth settling the other questions, whose answer may be a failure.
        settled = not found.unsettled and error.high <= limit
        surely = found.zeros_pass and truth.high <= limit and found.truth_is_not_zero
        reason = _EMPTY if surely else "an output of zeros may pass too, and the truth may not be 0"
        return Ruling("undecided", reason, None if surely and settled else every_row)
    if not error.high <= limit:
        return Ruling("undecided", "the enclosure is too wide to bound the norm", every_row)
    if found.unsettled:
        reason = (
            f"the enclosure is too wide at {counted(found.unsettled, 'element')}, as at {place}"
        )
        return Ruling("undecided", reason, np.unique(np.concatenate(found.unsettled_rows)))
    return Ruling("pass", "every element, and the norm, is proved within its allowance")
