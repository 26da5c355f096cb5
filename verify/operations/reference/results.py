"""What a kernel must give, whatever the values. `expected` has the reference's own, by name."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from verify.checking.protocol.problem import Result
from verify.checking.results import WrongResult
from verify.errors import InputError
from verify.numerics.arrays import Floats
from verify.numerics.formats import INTEGER
from verify.operations.reference.holdings import is_any_array
from verify.operations.reference.recording import format_named, type_name
from verify.text import counted


def require_only_tensors(others: Mapping[str, Any]) -> None:
    """Of what a reference returns beside its tensors, by name. None of that could be judged."""
    for name, leaf in others.items():
        if is_any_array(leaf):
            raise InputError(
                f"the reference's {name} is an array of another library than PyTorch; give it at "
                "least one array of that library as an argument, and none of PyTorch's"
            )
        if leaf is not None:
            raise InputError(
                f"the reference's {name} is of type {type(leaf).__name__}, which cannot be judged; "
                "it must return tensors, alone or in tuples, lists, dicts or dataclasses"
            )


def require_each(tree: Any, names: Collection[str], expected: Mapping[str, Any]) -> None:
    """`names` are those of the tensors in the tree. They count only among dicts."""
    are_keyed = type(tree) is dict and all(name.startswith("output['") for name in expected)
    if are_keyed and names and set(names) != expected.keys():
        raise WrongResult(f"gave {', '.join(names)}, not {', '.join(expected)}")
    if len(names) != len(expected):
        wanted = f"{len(expected)}: {', '.join(list(expected)[:12])}"
        found = counted(len(names), "tensor") if names else f"no tensor but {type(tree).__name__}"
        raise WrongResult(f"gave {found}, not {wanted}")


def require_alike(tensors: Sequence[Any], expected: Mapping[str, Any]) -> None:
    """In shape, and in being floats or not."""
    for y, (name, like) in zip(tensors, expected.items(), strict=False):
        if tuple(y.shape) != tuple(like.shape):
            raise WrongResult(f"gave {name} the shape {tuple(y.shape)}, not {tuple(like.shape)}")
        try:
            if len({format_named(type_name(x.dtype)) is INTEGER for x in (y, like)}) > 1:
                raise InputError(f"it is {y.dtype}, and the reference's is {like.dtype}")
        except InputError as error:
            raise WrongResult(f"gave {name} the wrong type: {error}") from None


def require_types(
    tensors: Sequence[Any], expected: Mapping[str, Any], typed: Sequence[str]
) -> None:
    for y, (name, like) in zip(tensors, expected.items(), strict=False):
        if name in typed and type_name(y.dtype) != type_name(like.dtype):
            # `result` declares every output, so it would loosen the limits of the others.
            declare = f'set result = "{type_name(y.dtype)}"'
            raise WrongResult(
                f"gave {name} the type {y.dtype}, and the reference's is {like.dtype} "
                f"(if it is meant, {'cast it in the reference' if typed[1:] else declare})"
            )


def require_inputs(
    now: Mapping[str, Any],
    then: Mapping[str, Any],
    outputs: Sequence[Any],
    changed: Mapping[str, int | None],
    same_bits: Callable[[Any, Any], bool],
) -> None:
    """`changed` has those that the reference changes, each with its place if it is returned too."""
    for name, x in now.items():
        if name not in changed and not same_bits(x, then[name]):
            raise WrongResult(f"changed its input {name}")
        if (at := changed.get(name)) is not None and not same_bits(x, outputs[at]):
            raise WrongResult(f"did not change {name} in place, as the reference does")


def as_results(
    tensors: Sequence[Any], expected: Mapping[str, Any], values_of: Callable[[Any], Floats]
) -> list[Result]:
    """Without the empty ones."""
    require_alike(tensors, expected)
    found = []
    for y, name in zip(tensors, expected, strict=False):
        try:
            if 0 not in y.shape:
                matrix = values_of(y).reshape(-1, *y.shape[-1:] or (1,))
                found.append(Result(matrix, format_named(type_name(y.dtype))))
        except InputError as error:
            raise WrongResult(f"gave {name} the wrong type: {error}") from None
    return found
