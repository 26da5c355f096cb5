"""What is to be judged: the outputs of one of our kernels, or arrays and files from a user."""

import itertools
import os
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from verify.backends import exchange
from verify.backends.base import Backend
from verify.backends.memory import GuardedMemory
from verify.checking.protocol.kernels import KernelPlan
from verify.checking.protocol.problem import OutputSpec, Problem, Result
from verify.errors import InputError, within
from verify.io.npy import real_floats
from verify.io.sources import Sources
from verify.numerics.formats import INTEGER, Format
from verify.progress import working


class Results(NamedTuple):
    outputs: list[Result]  # In the order of the problem's outputs.
    faults: list[str]  # Each fails the case, whatever the values.
    dispatch: str | None = None
    is_external: bool = False  # Whether they are not of a built-in kernel.


class WrongResult(Exception):
    """What a kernel did that fails it, in words that follow "the kernel"."""


def run_kernel(plan: KernelPlan, kernel: str, backend: Backend) -> Results:
    """Once, in guarded memory."""
    memory = GuardedMemory(backend)
    with working(f"Running {kernel}"):
        outputs = as_stored(plan.problem, plan.prepare(kernel, memory)())
    faults = [f"the kernel {breach}" for breach in memory.breaches()]
    return Results(outputs, faults, memory.dispatch)


def as_stored(problem: Problem, arrays: Iterable[Any]) -> list[Result]:
    """Of a built-in kernel. What it computes in binary64 is rounded to each output's type."""
    found = []
    for spec, array in zip(itertools.cycle(problem.outputs), arrays):
        values, kind = as_result(spec, array, "gave")
        found.append(
            Result(values if kind is spec.format else spec.format.round(values), spec.format)
        )
    return found


def require_each_output(problem: Problem, given: Sequence[object], option: str) -> None:
    outputs = problem.outputs
    if len(given) != len(outputs):
        names = ", then ".join(dict.fromkeys(f"the {output.name}" for output in outputs))
        order = names if outputs[0].theta is None else f"for each theta, {names}"
        wanted = "1 output" if len(outputs) == 1 else f"{len(outputs):,} outputs ({order})"
        raise InputError(f"{option}: {len(given)} given for {wanted}")


def read_results(
    problem: Problem, given: Sequence[object], sources: Sources, declared: Format | None = None
) -> Results:
    """Each is an array, a path, or a table with a path and its options. See `Case.result`."""
    require_each_output(problem, given, "output")
    outputs, faults = [], []
    for spec, value in zip(problem.outputs, given, strict=True):
        array, rows = value, spec.shape[0] if len(spec.shape) == 1 else spec.matrix[0]
        if not (exchange.is_on_gpu(value) or _is_in_8_bits(spec, value)):
            array = sources.array(value, rows, spec.format, declared or spec.format)
        is_file = isinstance(value, str | os.PathLike | dict)
        name = str(sources.files[-1]) if is_file else "the output"
        try:
            with within(name):
                outputs.append(as_result(spec, array, "has"))
        except WrongResult as wrong:
            faults.append(f"{name} {wrong}")
    return Results([] if faults else outputs, faults, is_external=True)


def as_result(spec: OutputSpec, value: Any, verb: str) -> Result:
    """A copy in binary64, on the device that holds the value."""
    array, kind = (value, spec.format) if _is_in_8_bits(spec, value) else exchange.adopt(value)
    if spec.format is INTEGER and array.dtype.kind in "biu":
        kind = INTEGER
    if array.shape not in shapes_of(spec):
        hint = " (it may be transposed)" if array.shape == spec.matrix[::-1] else ""
        raise WrongResult(f"{verb} the shape {array.shape}, not {spec.users_shape}{hint}")
    if isinstance(array, np.ndarray):
        return Result(real_floats(array).reshape(spec.matrix), kind)
    return Result(exchange.widened(array.reshape(spec.matrix), kind), kind)


def _is_in_8_bits(spec: OutputSpec, value: Any) -> bool:
    """`exchange` takes no 8-bit floats, so only NumPy's, of the declared type, are read."""
    is_declared = type(value) is np.ndarray and value.dtype.name == spec.format.name
    return is_declared and spec.format.itemsize == 1


def shapes_of(spec: OutputSpec) -> set[tuple[int, ...]]:
    """Its own, and those of a file that holds only matrices or vectors."""
    found, size = {spec.matrix, spec.shape}, spec.matrix[0] * spec.matrix[1]
    if 1 in spec.matrix:
        found.add((size,))
    if len(spec.shape) == 1:
        found.add((size, 1))
    return found
