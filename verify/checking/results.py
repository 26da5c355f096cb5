"""What is to be judged: the outputs of one of our kernels, or arrays and files from a user."""

import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from verify.backends import exchange
from verify.backends.base import Backend
from verify.backends.memory import GuardedMemory
from verify.checking.judge.outputs import Result
from verify.checking.protocol import Plan, Problem
from verify.errors import InputError, within
from verify.io.npy import real_floats
from verify.io.sources import Sources
from verify.numerics.formats import Format
from verify.progress import working
from verify.text import counted


class Results(NamedTuple):
    outputs: list[Result]  # In the order of the problem's labels.
    faults: list[str]  # Each fails the case, whatever the values.
    dispatch: str | None = None
    is_external: bool = False  # Whether they are not of a built-in kernel.


class WrongResult(Exception):
    """What a kernel did that fails it, as a predicate."""


def run_kernel(problem: Problem, plan: Plan, kernel: str, backend: Backend) -> Results:
    """Once, in guarded memory."""
    memory = GuardedMemory(backend)
    with working(f"Running {kernel}"):
        outputs = [as_stored(problem, y) for y in plan.prepare(kernel, memory)()]
    faults = [f"the kernel {breach}" for breach in memory.breaches()]
    return Results(outputs, faults, memory.dispatch)


def as_stored(problem: Problem, value: Any) -> Result:
    """Of a built-in kernel. What it computes in binary64 is rounded to the storage type."""
    (values, kind), storage = as_result(problem, value, "gave"), problem.arithmetic.storage
    return Result(values if kind is storage else storage.round(values), storage)


def require_each_output(problem: Problem, given: Sequence[object], option: str) -> None:
    count = len(problem.labels())
    if len(given) != count:
        order = "" if count == 1 else " (for each theta, the value and then the derivative)"
        raise InputError(f"{option}: {len(given)} given for {counted(count, 'output')}{order}")


def read_results(
    problem: Problem, given: Sequence[object], sources: Sources, declared: Format | None = None
) -> Results:
    """Each is an array, a path, or a table with a path and its options. See `Case.result`."""
    require_each_output(problem, given, "output")
    outputs, faults, storage = [], [], problem.arithmetic.storage
    rows = problem.shape[0] if len(problem.shape) == 1 else len(problem.input)
    for value in given:
        array = value
        if not exchange.is_on_gpu(value):
            array = sources.array(value, rows, storage, declared or storage)
        name = (
            str(sources.files[-1]) if isinstance(value, str | os.PathLike | dict) else "the output"
        )
        try:
            with within(name):
                outputs.append(as_result(problem, array, "has"))
        except WrongResult as wrong:
            faults.append(f"{name} {wrong}")
    return Results([] if faults else outputs, faults, is_external=True)


def as_result(problem: Problem, value: Any, verb: str) -> Result:
    """A copy in binary64, on the device that holds the value."""
    array, kind = exchange.adopt(value)
    shape = problem.input.shape
    if array.shape not in shapes_of(problem):
        hint = " (it may be transposed)" * (array.shape == shape[::-1])
        raise WrongResult(f"{verb} the shape {array.shape}, not {problem.shape}{hint}")
    if isinstance(array, np.ndarray):
        return Result(real_floats(array).reshape(shape), kind)
    return Result(exchange.widened(array.reshape(shape), kind), kind)


def shapes_of(problem: Problem) -> set[tuple[int, ...]]:
    """One row or one column may come as a vector, and a vector as a column."""
    shape, size = problem.input.shape, problem.input.size
    vectors = [(size,)] * (1 in shape) + [(size, 1)] * (len(problem.shape) == 1)
    return {shape, problem.shape, *vectors}
