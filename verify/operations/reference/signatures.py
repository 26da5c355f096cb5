"""The names of a function's arguments, and a case file's inputs in their places."""

import inspect
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

from verify.errors import InputError, unknown
from verify.operations.reference.keys import CaseFileKeys

Function = Callable[..., Any]


def parameters_of(function: Function) -> dict[str, inspect.Parameter]:
    try:
        return dict(inspect.signature(function).parameters)
    except (TypeError, ValueError):  # A compiled function may have none.
        return dict(inspect.signature(lambda *args, **kwargs: None).parameters)


def by_name(function: Function, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    own = [p.name for p in parameters_of(function).values() if p.kind <= p.POSITIONAL_OR_KEYWORD]
    names = [*own, *(f"args[{at}]" for at in range(len(own), len(args)))]
    return dict(zip(names, args, strict=False)) | dict(kwargs)


def bound(
    function: Function,
    given: Mapping[str, Any],
    tensors: Collection[str],
    state: Iterable[str] = (),
) -> tuple[list[Any], dict[str, Any]]:
    """Arguments with no default go by position, and the others by name.

    Tensors that the signature does not name go to its `*args`, in the order of the case file.
    `state` has further names that the user may have meant.
    """
    parameters = parameters_of(function).values()
    named = {p.name: p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}
    kinds, others = {p.kind for p in parameters}, [name for name in given if name not in named]
    if misplaced := [name for name in others if name in CaseFileKeys.__struct_fields__]:
        raise InputError(
            f"inputs.{misplaced[0]}: this is a key of the case; move it above [inputs]"
        )
    gathered = []
    if inspect.Parameter.VAR_POSITIONAL in kinds:
        gathered = [name for name in others if name in tensors]
    if inspect.Parameter.VAR_KEYWORD not in kinds and (extra := {*others} - {*gathered}):
        raise unknown("input", min(extra), [*named, *state])
    if missing := [k for k, p in named.items() if p.default is p.empty and k not in given]:
        raise InputError(f"inputs: the reference's argument {missing[0]!r} is missing")
    placed = [p for p in named.values() if p.kind <= p.POSITIONAL_OR_KEYWORD]
    while placed and not gathered and _can_be_named(placed[-1], given):
        placed.pop()
    args = [given.get(p.name, p.default) for p in placed] + [given[name] for name in gathered]
    rest = given.keys() - {*(p.name for p in placed), *gathered}
    return args, {name: given[name] for name in [*named, *sorted(others)] if name in rest}


def _can_be_named(parameter: inspect.Parameter, given: Mapping[str, Any]) -> bool:
    is_placed = parameter.kind is parameter.POSITIONAL_ONLY and parameter.name in given
    return parameter.default is not parameter.empty and not is_placed
