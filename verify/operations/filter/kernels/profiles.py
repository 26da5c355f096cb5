"""Our kernels: one launch of one step for each degree, with the profile as its parameters."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from verify.arrays import Resident
from verify.backends.base import Backend, Gpu
from verify.backends.jit import over_rows
from verify.backends.memory import Memory
from verify.operations.filter.kernels.step import horner_step
from verify.operations.filter.layout import gpu_step, transposed
from verify.operations.filter.problem import Filter
from verify.resources import PACKAGE, data_folder

# step(theta's two words, X, C's two words, state, out, whether first, k)
_Step = Callable[[tuple[float, float], Resident, Resident, Resident, Resident, bool, int], object]


class Profile(NamedTuple):
    compensate_value: bool
    compensate_derivative: bool
    # X C^T comes from a library's dense product, and only the last step is compensated.
    wide: bool = False

    @property
    def backends(self) -> tuple[str, ...]:
        return ("cpu", "cuda")

    @property
    def is_control(self) -> bool:
        return False

    @property
    def has_twin(self) -> bool:
        return not self.wide

    def sources(self, backend: Backend) -> list[Path]:
        here = Path(__file__)
        if isinstance(backend, Gpu):
            names = ("balls.cuh", "filter/layout.cuh", "filter/horner.cu")
            return [here, *(data_folder("kernels") / name for name in names)]
        shared = [PACKAGE / "arithmetic" / name for name in ("balls.py", "lanes.py")]
        return [here, *shared, here.parent.with_name("layout.py"), here.with_name("step.py")]

    def prepare(self, problem: Filter, degree: int, memory: Memory) -> Callable[[], list[Resident]]:
        xp, words, width = memory.backend.xp, problem.polynomial.words, problem.polynomial.width
        names = ("row pointers", "column indices", "A", "E")
        pencil = [memory.input(*named) for named in zip(names, problem.pencil, strict=True)]
        x = memory.input("X", problem.input)
        planes = transposed(np.stack([words.high, words.low], axis=1)[: degree + 1])
        coefficients = list(memory.input("C", planes))
        thetas = [theta.words()[:2] for theta in problem.thetas]

        def make_step(value: bool, slope: bool) -> _Step:
            return _step(problem, memory.backend, pencil, 1 if self.wide else width, value, slope)

        body = make_step(self.compensate_value, self.compensate_derivative)
        last = make_step(True, True) if self.wide else body
        one = memory.input("the factor 1", np.array([[[1.0]], [[0.0]]]))
        product = xp.multiply if width == 1 else xp.matmul
        shape = (problem.parts, *problem.input.shape)

        def run() -> list[Resident]:
            outputs = []
            spare = memory.output("its state", shape)
            term = memory.output("X C^T", shape[1:]) if self.wide else None
            for theta in thetas:
                result = memory.output("its output", shape)
                for k in range(degree, -1, -1):
                    state, out = (result, spare) if k % 2 else (spare, result)
                    factors = (x, coefficients[k])
                    if self.wide:
                        with np.errstate(all="ignore"):
                            factors = (product(x, coefficients[k][0], out=term), one)
                    (body if k else last)(theta, *factors, state, out, k == degree, k)
                outputs += list(result)
            return outputs

        return run


def _step(
    problem: Filter, backend: Backend, pencil: list[Resident], width: int, value: bool, slope: bool
) -> _Step:
    rows, channels, sloped = problem.rows, problem.channels, problem.parts == 2
    if not isinstance(backend, Gpu):
        return lambda theta, x, c, state, out, first, _k: over_rows(
            horner_step,
            pencil[0],
            channels,
            *pencil[1:],
            *theta,
            x,
            c,
            state,
            out,
            first,
            value,
            slope,
        )
    flags = {"compensate_value": value, "compensate_derivative": sloped and slope}
    launch = gpu_step(backend, "horner", channels, width, derivative=sloped, **flags)
    return lambda theta, x, c, state, out, first, k: launch(
        rows, *pencil, *theta, x, c, state, out, rows, int(first), k % 2
    )


PROFILES = {
    "fma": Profile(False, False),
    "compensated": Profile(True, True),
    "mixed": Profile(False, True),
    "wide": Profile(False, False, wide=True),
}
