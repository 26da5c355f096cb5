"""Whole rows of the input, packed for a replay."""

import base64

import numpy as np

from verify.numerics.formats import BFLOAT16, FLOAT64
from verify.operations.rowwise.problem import RowProblem
from verify.replay.shapes import packed_room


def packed_rows(problem: RowProblem, wanted: list[list[int]]) -> dict[str, object]:
    """Each as the Base64 of its little-endian numbers."""
    kind = problem.storage if problem.is_stored else FLOAT64
    rows = sorted(wanted[0][: packed_room(problem.width)]) if wanted else []
    stored = problem.input[rows].astype("<f4" if kind is BFLOAT16 else kind.dtype)
    if kind is BFLOAT16:
        stored = stored.view("<u2")[:, 1::2]
    texts = (base64.b64encode(np.ascontiguousarray(row).data).decode() for row in stored)
    return {"type": kind.name, "rows": dict(zip(map(str, rows), texts, strict=True))}
