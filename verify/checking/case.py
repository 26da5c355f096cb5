"""A case: a problem, with what is to be judged and its limits. No user's code runs here."""

import functools
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeAlias

from verify.backends.libraries import LIBRARIES
from verify.checking.functions.address import Address
from verify.checking.judge.criteria import Accept
from verify.checking.protocol.kernels import KernelPlan
from verify.checking.protocol.operation import Operation
from verify.checking.protocol.plan import Plan
from verify.checking.protocol.problem import Problem
from verify.errors import InputError, unknown, within
from verify.io import toml
from verify.io.arithmetic import read_format
from verify.io.sources import Sources
from verify.numerics.formats import Format

COMMON_KEYS = ("operation", "description", "kernel", "arrays", "output", "result", "accept")

Kernel: TypeAlias = str | Address  # One of ours by name, or where a user's function is.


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
            found = {"rows": str(x.shape[0]), "columns": str(x.shape[1])}
        return (
            found | self.problem.settings() | ({"result": self.result.name} if self.result else {})
        )

    def about(self, problem: Problem, accept: Accept | None) -> "Case":
        return replace(self, problem=problem, accept=accept, notes=[], placed=None)


def read_case(operation: Operation, name: str, table: Mapping[str, object], folder: Path) -> Case:
    sources = Sources(folder)
    toml.check_keys(
        table,
        (*COMMON_KEYS, *operation.keys),
        {**operation.nested_keys, **dict.fromkeys(Accept._fields, "accept")},
    )
    toml.field(table, "description", str, "")
    if "kernel" in table and "output" in table:
        raise InputError("give 'kernel' or 'output', not both")
    kernel = (
        find_kernel(operation, toml.field(table, "kernel", str), folder)
        if "kernel" in table
        else None
    )
    arrays = toml.choice(table, "arrays", tuple(LIBRARIES)) if "arrays" in table else None
    accept, outputs = None, list[object]()
    if "accept" in table:
        given = toml.field(table, "accept", dict)
        with within("accept"):
            accept = Accept.read(given)
    if "output" in table:
        with within("output"):
            saved = table["output"]
            outputs = [saved] if isinstance(saved, str | dict) else toml.filled_list(saved)
            for entry in outputs:
                sources.path(
                    toml.field(entry, "file", str)
                    if isinstance(entry, dict)
                    else toml.typed(entry, str)
                )
    result, problem = read_format(table, "result"), operation.load(table, sources)
    return Case(
        name,
        operation,
        problem,
        accept,
        kernel,
        arrays,
        outputs,
        folder,
        sources.files,
        sources.notes,
        None if all(output.format is result for output in problem.outputs) else result,
    )


def find_kernel(operation: Operation, name: str, folder: Path) -> Kernel:
    if ":" in name or name.endswith(".py"):
        return Address.parse(name, folder)
    if name not in operation.kernels:
        raise unknown("kernel", name, operation.kernels)
    return name
