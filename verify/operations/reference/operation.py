"""The operation `reference`."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from verify.backends.base import Backend
from verify.checking.case import Case
from verify.checking.protocol.operation import Operation
from verify.errors import InputError
from verify.io.arithmetic import read_format
from verify.io.keys import convert
from verify.operations.reference.casefile import load
from verify.operations.reference.keys import CaseFileKeys, ReferenceKeys
from verify.operations.reference.libraries import traced
from verify.operations.reference.planned import GraphRecord, ReferencePlan
from verify.operations.reference.probes.fixed import read_fixed
from verify.operations.reference.problem import TracedProblem


class _OwnRun:
    """A case file's reference itself, with its library's default settings."""

    backends = ("cpu", "cuda")
    is_control = False
    has_twin = False

    def sources(self, backend: Backend) -> list[Path]:
        return []


OPERATION = Operation(
    "reference",
    CaseFileKeys,
    load,
    ReferencePlan,
    kernels={"reference": _OwnRun()},
    records=(GraphRecord,),
    allows_any_algorithm=True,
)


def case_of(
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any] | None,
    backward: Any,
    table: Mapping[str, Any],
) -> Case:
    """From Python. `table` has the keys of a case file that say how it is judged."""
    if not callable(function):
        raise InputError(f"expected a function or a module, found {type(function).__name__}")
    if not isinstance(args, tuple | list):
        raise InputError(f"args: expected a tuple such as (x,), found {type(args).__name__}")
    if not isinstance(kwargs, Mapping | None):
        raise InputError(f"kwargs: expected a dict, found {type(kwargs).__name__}")
    given = {key: value for key, value in table.items() if value is not None}
    keys = convert({"operation": OPERATION.name, **given}, ReferenceKeys)
    declared, result = keys.arithmetic.declared(), read_format("result", keys.result)
    backward = False if backward is None else backward
    trace, source = traced(function, args, kwargs or {}, backward, result)
    name = getattr(function, "__name__", type(function).__name__)
    problem = TracedProblem(name, trace, declared, source, read_fixed(keys.fixed, source.shapes))
    return Case(OPERATION.name, OPERATION, problem, keys.accept)
