"""From a bundled id or a case file to a problem."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from verify import catalogue, operations
from verify.errors import InputError, unknown, within
from verify.protocol import Operation, Plan, Problem
from verify.readers.toml import check_keys, field, filled_list, read_table, typed

_COMMON_KEYS = ("operation", "description", "kernel", "output")


class Case(NamedTuple):
    name: str
    operation_name: str
    operation: Operation
    problem: Problem
    plan: Callable[[], Plan]
    kernel: str
    outputs: list[Path]  # Saved results, to be judged in place of a kernel's.
    files: list[Path]  # Every file that it names, and its own.


def load(case: str) -> Case:
    path = catalogue.locate(case)
    files = [path]
    with within(case):

        def resolve(name: str) -> Path:
            if not name or "\0" in name:
                raise InputError(f"{name!r} is not the name of a file")
            files.append(path.parent / name)
            return files[-1]

        table = read_table(path)
        if "operation" not in table:
            known = [key for name in operations.NAMES for key in operations.find(name).KEYS]
            check_keys(table, (*_COMMON_KEYS, *known))
        name = field(table, "operation", str)
        operation = operations.find(name)
        check_keys(table, (*_COMMON_KEYS, *operation.KEYS))
        field(table, "description", str, "")
        kernel = field(table, "kernel", str, next(iter(operation.KERNELS)))
        if kernel not in operation.KERNELS:
            raise unknown("kernel", kernel, operation.KERNELS)
        outputs = []
        if "output" in table:
            if "kernel" in table:
                raise InputError("give 'kernel' or 'output', not both")
            with within("output"):
                saved = table["output"]
                names = [saved] if isinstance(saved, str) else filled_list(saved)
                outputs = [resolve(typed(entry, str)) for entry in names]
        problem, plan = operation.load(table, resolve)
    return Case(case, name, operation, problem, plan, kernel, outputs, files)
