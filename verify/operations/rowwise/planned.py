"""What the plans of all operations along rows have in common."""

import base64
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from verify.checking.protocol.kernels import KernelPlan
from verify.numerics.formats import BFLOAT16, FLOAT64
from verify.operations.rowwise import shrinking
from verify.operations.rowwise.problem import RowProblem
from verify.replay.shapes import packed_room


class RowPlan(KernelPlan):
    problem: RowProblem

    def least_bytes(self) -> int:
        return 2 * self.problem.input.size * self.problem.storage.itemsize

    def smaller(self, named: Collection[str]) -> Iterator[RowProblem]:
        return shrinking.smaller(self.problem)

    def evidence(self, wanted: list[list[int]]) -> tuple[dict[str, Any], list[int]]:
        """Whole rows of the input, each as the Base64 of its little-endian numbers."""
        problem = self.problem
        kind = problem.storage if problem.is_stored else FLOAT64
        rows = sorted(wanted[0][: packed_room(problem.width)]) if wanted else []
        stored = problem.input[rows].astype("<f4" if kind is BFLOAT16 else kind.dtype)
        if kind is BFLOAT16:
            stored = stored.view("<u2")[:, 1::2]
        texts = (base64.b64encode(np.ascontiguousarray(row).data).decode() for row in stored)
        return {"type": kind.name, "rows": dict(zip(map(str, rows), texts, strict=True))}, []
