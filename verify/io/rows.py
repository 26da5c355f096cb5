"""Parses the option --rows."""

import re
import reprlib

import numpy as np

from verify import limits
from verify.errors import InputError, within
from verify.numerics.arrays import Indices

_PART = re.compile(r"\s*([0-9]{0,18})\s*(?:(:)\s*([0-9]{0,18})\s*)?")


def parse_rows(text: str, count: int) -> Indices:
    """Rows and half-open ranges, as in "0:16,500". A range may leave out either end."""
    rows: set[int] = set()
    with within("--rows"):
        for part in text.split(","):
            match = _PART.fullmatch(part)
            if not match or not (match[1] or match[2]):
                raise InputError(f"expected a row or a range like 0:16, found {reprlib.repr(part)}")
            start = int(match[1] or 0)
            stop = int(match[3] or count) if match[2] else start + 1
            if start >= count or stop > count:
                raise InputError(f"{part.strip()} goes past the last row, which is {count - 1}")
            if stop <= start:
                raise InputError(f"{part.strip()} holds no row: a range stops before its end")
            limits.require(stop - start, limits.AUDITED_ROWS, "rows")
            rows.update(range(start, stop))
            limits.require(len(rows), limits.AUDITED_ROWS, "rows")
    return np.array(sorted(rows))
