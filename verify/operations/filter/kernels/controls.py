"""Library controls: sparse Horner as a careful user of SciPy or CuPy writes it."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from verify.arrays import Resident
from verify.backends.base import Backend
from verify.backends.memory import Memory
from verify.operations.filter.problem import Filter


class Control(NamedTuple):
    backends: tuple[str, ...]
    # cuSPARSE works on columns. Keeping every array that way spares CuPy a copy at each step.
    by_columns: bool

    @property
    def is_control(self) -> bool:
        return True

    @property
    def has_twin(self) -> bool:
        return False

    def sources(self, backend: Backend) -> list[Path]:
        return [Path(__file__)]

    def prepare(self, problem: Filter, degree: int, memory: Memory) -> Callable[[], list[Resident]]:
        backend, polynomial, e = memory.backend, problem.polynomial, problem.direction
        operators = [
            backend.upload_sparse(
                problem.operator if e is None else problem.operator + float(t) * e
            )
            for _, t in problem.thetas
        ]
        along = None if e is None else backend.upload_sparse(e)
        x = memory.input("X", problem.input.T if self.by_columns else problem.input)
        coefficients = list(memory.input("C", polynomial.words.high[: degree + 1]))

        def term(c: Resident) -> Resident:
            if polynomial.width == 1:
                return (x.T if self.by_columns else x) * c[0, 0]
            return (c @ x).T if self.by_columns else x @ c.T

        def horner(b: Resident) -> list[Resident]:
            y = term(coefficients[-1])
            slope = None if along is None else backend.xp.zeros_like(y)
            for c in coefficients[-2::-1]:
                if along is not None:
                    slope = b @ slope
                    slope += along @ y
                y = b @ y
                y += term(c)
            return [y, slope][: problem.parts]

        def run() -> list[Resident]:
            with np.errstate(all="ignore"):
                return [output for b in operators for output in horner(b)]

        return run


CONTROLS = {"scipy": Control(("cpu",), False), "cupy": Control(("cuda",), True)}
