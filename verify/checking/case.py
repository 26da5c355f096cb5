"""A case: a problem, with what is to be judged and its limits. No kernel runs here."""

import functools
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeAlias

from verify.checking.functions.address import Address
from verify.checking.judge.criteria import Accept
from verify.checking.protocol.kernels import KernelPlan
from verify.checking.protocol.operation import Operation
from verify.checking.protocol.plan import Plan
from verify.checking.protocol.problem import Problem
from verify.choices import ArraysChoice
from verify.errors import InputError, unknown, within
from verify.io.arithmetic import read_format
from verify.io.keys import Keys, convert, filled_list
from verify.io.sources import FileKeys, Sources, names_a_file
from verify.numerics.formats import RESULT_FORMATS, Format

Kernel: TypeAlias = str | Address  # One of ours by name, or where a user's function is.


class CaseKeys(Keys, kw_only=True):
    """The keys of every case file. An operation declares its own in a subclass."""

    operation: str
    description: str = ""
    kernel: str | None = None
    arrays: ArraysChoice | None = None
    output: Any = None
    result: Any = None
    accept: Accept | None = None


@dataclass(frozen=True, eq=False)
class Case:
    name: str
    operation: Operation
    problem: Problem
    accept: Accept | None = None
    kernel: Kernel | None = None
    arrays: str | None = None
    outputs: list[object] = field(default_factory=list)  # To be judged in place of a kernel's.
    folder: Path = Path()
    files: list[Path] = field(default_factory=list)  # Every file that it names, and its own.
    notes: list[str] = field(default_factory=list)  # On how those were read.
    result: Format | None = None  # The declared type of a user's results, if it is not the storage.
    placed: tuple[Plan, int] | None = None  # See `on`.

    @property
    def default_kernel(self) -> Kernel:
        if not (self.kernel or self.operation.kernels):
            raise InputError(
                f"{self.operation.name} has no built-in kernel; give --kernel or --output"
            )
        return self.kernel or next(iter(self.operation.kernels))

    @functools.cached_property
    def planned(self) -> tuple[Plan, int]:
        """With the nanoseconds that it took."""
        start = time.perf_counter_ns()
        return self.placed or (self.operation.plan(self.problem), time.perf_counter_ns() - start)

    def plan(self) -> Plan:
        return self.planned[0]

    def kernel_plan(self) -> KernelPlan:
        if not isinstance(plan := self.plan(), KernelPlan):
            raise InputError(f"{self.operation.name} has no built-in kernel")
        return plan

    def on(self, device: str) -> "Case":
        """With its plan as it is for that device."""
        return replace(self, placed=(self.plan().on(device), self.planned[1]))

    def settings(self) -> dict[str, str]:
        """With the problem's hashes, these define it."""
        found = {}
        if (x := self.problem.aligned_input) is not None:
            found = {"rows": str(len(x)), "columns": str(self.problem.outputs[0].matrix[1])}
            found |= {"input_columns": str(x.shape[1])} if self.problem.has_own_columns else {}
        return (
            found | self.problem.settings() | ({"result": self.result.name} if self.result else {})
        )

    def accept_table(self) -> dict[str, str] | None:
        return self.accept.table() if self.accept else None

    def about(self, problem: Problem, accept: Accept | None) -> "Case":
        return replace(self, problem=problem, accept=accept, notes=[], placed=None)


def read_case(operation: Operation, name: str, table: Mapping[str, object], folder: Path) -> Case:
    keys, sources = convert(table, operation.keys), Sources(folder)
    if keys.kernel is not None and keys.output is not None:
        raise InputError("give 'kernel' or 'output', not both")
    kernel = None if keys.kernel is None else find_kernel(operation, keys.kernel, folder)
    outputs = list[object]()
    if (saved := keys.output) is not None:
        with within("output"):
            outputs = [saved] if names_a_file(saved) else filled_list(saved)
            for entry in outputs:
                sources.file(entry, FileKeys)
    result, problem = read_format("result", keys.result), operation.load(keys, sources)
    for output in problem.outputs:
        if output.format.name not in RESULT_FORMATS:
            raise InputError(f"{output.name}: results in {output.format.name} cannot be judged")
    is_applied = problem.reference or all(output.format is result for output in problem.outputs)
    return Case(
        name,
        operation,
        problem,
        keys.accept,
        kernel,
        keys.arrays,
        outputs,
        folder,
        sources.files,
        sources.notes,
        None if is_applied else result,
    )


def find_kernel(operation: Operation, name: str, folder: Path) -> Kernel:
    if name.endswith(".py") and not operation.takes_solutions:
        raise InputError(f"expected a kernel like file.py:function, found {name!r}")
    if ":" in name or name.endswith(".py"):
        return Address.parse(name, folder)
    if name not in operation.kernels:
        raise unknown("kernel", name, operation.kernels)
    return name
