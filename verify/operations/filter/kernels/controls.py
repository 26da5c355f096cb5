"""Library controls: Horner's or Clenshaw's rule, well written in SciPy, CuPy or PyTorch."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from verify.backends.base import Backend
from verify.backends.libraries import LIBRARIES
from verify.backends.memory import Memory
from verify.numerics.arrays import Sparse
from verify.operations.filter.kernels.job import Job


@dataclass(frozen=True)
class Control:
    is_control, has_twin = True, False

    library: str
    by_columns: bool = False  # The layout of X, which is not timed, and of every state.
    packed: bool = False  # Whether one product gives every X C_k^T.
    fused: bool = False  # Whether the sparse product adds to its term, in one call.

    @property
    def backends(self) -> tuple[str, ...]:
        return ("cpu",) if self.library == "numpy" else ("cuda",)

    def describe(self) -> str:
        terms = "packed" if self.packed else "unpacked"
        facts = f"{terms}, {'columns' if self.by_columns else 'rows'}"
        return f"{facts}, fused" if self.fused else facts

    def sources(self, backend: Backend) -> list[Path]:
        return [Path(__file__)]

    def bind(self, job: Job, memory: Memory) -> Callable[[], list[Any]]:
        problem, degree, numbers = job.problem, job.degree, job.numbers
        backs = [0.0] * degree if numbers is None else numbers[-2::-1, 1].tolist()
        library, e = LIBRARIES[self.library](memory.backend), problem.direction

        def resident(matrix: Sparse) -> Any:
            return library.sparse((matrix.data, matrix.indices, matrix.indptr), matrix.shape)

        a = problem.operator
        operators = [resident(a if e is None else a + float(t) * e) for _, t in problem.thetas]
        along = None if e is None else resident(e)
        x = library.dense("X", problem.input.T if self.by_columns else problem.input, memory)
        c = problem.polynomial.words.high[degree::-1]
        c = library.dense("C", c.copy() if self.by_columns else c.swapaxes(1, 2).copy(), memory)
        each, is_scalar, shared = (
            list(c),
            problem.polynomial.is_scalar,
            self.packed and len(operators) > 1,
        )

        def product(factor: Any) -> Any:
            if is_scalar or not self.by_columns:
                return factor * x if is_scalar else x @ factor
            stacked = factor.reshape(-1, len(x)) @ x  # One product, even when packed.
            return stacked.reshape(*factor.shape[:-1], -1)

        def plus_product(total: Any, b: Any, y: Any, in_place: bool) -> Any:
            if self.fused:
                return library.plus_product(total, b, y, in_place)
            y = b @ y
            y += total
            return y

        def plus_older(total: Any, back: float, older: Any, in_place: bool) -> Any:
            if not back or older is None:
                return total
            if not in_place:
                return total + back * older
            if back == -1:
                total -= older
            else:
                total += back * older
            return total

        def horner(b: Any, products: Any) -> list[Any]:
            terms = (term.T for term in products) if self.by_columns else iter(products)
            y, slope, older, older_slope = next(terms), None, None, None
            for term, back in zip(terms, backs, strict=True):
                if along is not None:
                    moved = plus_older(along @ y, back, older_slope, True)
                    moved = moved if slope is None else plus_product(moved, b, slope, True)
                    older_slope, slope = None if numbers is None else slope, moved
                total = plus_older(term, back, older, not shared)
                older, y = None if numbers is None else y, plus_product(total, b, y, not shared)
            found = [y] if along is None else [y, 0 * y if slope is None else slope]
            return found if numbers is None else [float(numbers[0, 0]) * part for part in found]

        def run() -> list[Any]:
            with np.errstate(all="ignore"):
                packed = product(c) if self.packed else None
                ways = ((b, packed if self.packed else map(product, each)) for b in operators)
                return [output for way in ways for output in horner(*way)]

        return run


# cuSPARSE, as CuPy calls it, works on columns. In rows, CuPy would copy the state at each step.
CONTROLS = {"scipy": Control("numpy"), "cupy": Control("cupy", by_columns=True)}


def configurations(backend: Backend) -> Iterator[tuple[str, Control]]:
    """Every way that a benchmark tries, by the library's name."""
    for packed in (False, True):
        if backend.name == "cpu":
            yield "scipy", Control("numpy", packed=packed)
            continue
        for fused in (False, True):
            yield "cupy", Control("cupy", True, packed, fused)
        for by_columns, fused in itertools.product((False, True), repeat=2):
            yield "torch", Control("torch", by_columns, packed, fused)
