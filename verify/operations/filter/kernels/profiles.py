"""Our kernels of Horner's rule and Clenshaw's. A profile says which sums are compensated."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from verify.backends.base import Backend, Gpu
from verify.backends.memory import Memory
from verify.numerics.arrays import DeviceArray, Floats
from verify.numerics.jit import over_range, over_rows
from verify.operations.filter.dispatch import Program, Run, Term, by_steps, by_tiles
from verify.operations.filter.kernels.job import Apply, Job
from verify.operations.filter.kernels.step import horner_pass, horner_step
from verify.operations.filter.layout import cuda_sources, transposed
from verify.operations.filter.plan.tiling import Pattern, Tiling
from verify.resources import PACKAGE

_LEAST_TILED = 1 << 15  # Elements, for tiles on the CPU. They also wake the threads less often.


@dataclass(frozen=True)
class Profile:
    backends, is_control, uncapturable = ("cpu", "cuda"), False, None

    compensate_value: bool
    compensate_derivative: bool
    # X C^T is a separate dense product, and only the last step is compensated.
    wide: bool = False

    @property
    def has_twin(self) -> bool:
        return not self.wide

    @property
    def _compensated(self) -> tuple[bool, bool]:
        return self.compensate_value, self.compensate_derivative

    def sources(self, backend: Backend) -> list[Path]:
        here = Path(__file__)
        if isinstance(backend, Gpu):
            return [here, here.parent.with_name("dispatch.py"), *cuda_sources("horner.cu")]
        shared = [PACKAGE / "numerics" / name for name in ("balls.py", "lanes.py")]
        return [here, *shared, here.parent.with_name("layout.py"), here.with_name("step.py")]

    def program(self, job: Job) -> Program:
        problem, words = job.problem, job.problem.polynomial.words
        has_derivative = problem.parts == 2
        value, slope = self.compensate_value, has_derivative and self.compensate_derivative
        switches = {"compensate_value": value, "compensate_derivative": slope}
        # A compensated sum has a second word. A weight is a, or a + theta e and e in two or four.
        in_total = problem.parts + sum((value, slope))
        in_weight = 1 if not has_derivative else 4 if slope or self.wide else 2
        numbers = np.tile([1.0, 0.0], (job.degree + 1, 1)) if job.numbers is None else job.numbers
        return Program(
            source="filter/horner.cu",
            switches={"derivative": has_derivative, "compensate_fine": self.wide, **switches},
            planes=problem.parts,
            result_planes=problem.parts,
            registers=(in_total, in_weight),
            pattern=Pattern(*problem.pencil[:2]),
            entries=(problem.pencil.a, problem.pencil.e, np.empty(0)),
            words=np.stack(words[: 2 if value else 1], axis=1)[: job.degree + 1],
            numbers=numbers,
            shape=problem.shape,
            fine=1 if self.wide else None,
            apart=self.wide,
            recurrent=job.numbers is not None,
        )

    def prepare(self, job: Job, memory: Memory) -> Apply:
        program, tiling = self.program(job), job.schedule.tiling
        on_gpu = isinstance(memory.backend, Gpu)
        tiled = by_tiles if on_gpu else self._cpu_tiles
        if not (run := tiling and tiled(program, tiling, memory)):
            term = _library_product(program.words, memory) if self.wide else None
            if term:
                program = program._replace(words=np.ones((job.degree + 1, 1, 1, 1)))
            run = (by_steps if on_gpu else self._cpu_steps)(program, memory, term)
        thetas = [theta.words()[:2] for theta in job.problem.thetas]
        if job.problem.parts == 1:
            return lambda x: [run(x, 0.0, 0.0)]
        return lambda x: [part for theta in thetas for part in run(x, *theta)]

    def _cpu_tiles(self, program: Program, tiling: Tiling, memory: Memory) -> Run | None:
        """None where tiles do not pay: with a library's dense product, or in a small case."""
        if self.wide or program.rows * program.shape[1] < _LEAST_TILED:
            return None
        names = ("its tiles' rows", "their shapes", "their sources", "A", "E")
        fixed = list(map(memory.input, names, (*tiling.tables, *program.entries[:2])))
        coefficients = memory.input("C", transposed(program.words))
        shape = (2 * program.planes if program.recurrent else program.planes, *program.shape)

        def run(x: DeviceArray, high: float, low: float) -> DeviceArray:
            state, out = (memory.output(name, shape) for name in ("its state", "its output"))
            for top, bottom in tiling.passes(program.degree):
                steps = slice(bottom, top + 1)
                arrays = (x, coefficients[steps], program.numbers[steps], state, out)
                flags = (top == program.degree, program.planes == 2, *self._compensated)
                given = (*fixed, high, low, *arrays, *flags)
                over_range(horner_pass, len(tiling.keys), *given)
                state, out = out, state
            return state[:2] if program.planes == 2 else state[0]

        return run

    def _cpu_steps(self, program: Program, memory: Memory, term: Term | None) -> Run:
        names = ("row pointers", "column indices", "A", "E")
        indptr, *pencil = map(memory.input, names, (*program.pattern, *program.entries[:2]))
        coefficients = list(memory.input("C", transposed(program.words)))
        shape = (program.planes, *program.shape)

        def run(x: DeviceArray, high: float, low: float) -> DeviceArray:
            state, out = (memory.output(name, shape) for name in ("its state", "its output"))
            for k in range(program.degree, -1, -1):
                arrays = (term(x, k) if term else x, coefficients[k], state, out)
                flags = (True, True) if self.wide and not k else self._compensated
                given = (*pencil, high, low, *arrays, *program.numbers[k], k == program.degree)
                over_rows(horner_step, indptr, shape[2], *given, *flags)
                state, out = out, state
            return state if program.planes == 2 else state[0]

        return run


def _library_product(words: Floats, memory: Memory) -> Term:
    xp, factors = memory.backend.xp, list(memory.input("C^T", transposed(words[:, 0])))
    product = xp.multiply if words[0, 0].size == 1 else xp.matmul

    def term(x: DeviceArray, k: int) -> DeviceArray:
        with np.errstate(all="ignore"):
            return product(x, factors[k])

    return term


PROFILES = {
    "fma": Profile(False, False),
    "compensated": Profile(True, True),
    "mixed": Profile(False, True),
    "wide": Profile(False, False, wide=True),
}
