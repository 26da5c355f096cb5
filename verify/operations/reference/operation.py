"""The operation `reference`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from msgspec import field

from verify.checking.case import Case, CaseKeys
from verify.checking.protocol.operation import Operation
from verify.errors import InputError
from verify.io.arithmetic import read_format
from verify.io.keys import convert
from verify.operations.reference.planned import GraphRecord, ReferencePlan
from verify.operations.reference.problem import DeclaredKeys, TracedProblem, traced


class ReferenceKeys(CaseKeys):
    arithmetic: DeclaredKeys = field(default_factory=DeclaredKeys)


def _load(keys: Any, sources: Any) -> TracedProblem:
    raise InputError("a reference is given in Python, by verify.Reference")


OPERATION = Operation("reference", ReferenceKeys, _load, ReferencePlan, records=(GraphRecord,))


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
    trace = traced(function, args, kwargs or {}, False if backward is None else backward, result)
    name = getattr(function, "__name__", type(function).__name__)
    return Case(OPERATION.name, OPERATION, TracedProblem(name, trace, declared), keys.accept)
