"""Writes a reference's arguments as the keys of a case file, or in a file of their own."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from verify.errors import InputError, within
from verify.numerics.formats import INTEGER
from verify.operations.reference.inputs import Given
from verify.operations.reference.recording import format_named
from verify.operations.reference.signatures import Function, parameters_of


def case_keys(
    function: Function,
    address: str | None,
    trees: Mapping[str, Any],
    cotangents: Sequence[Any],
    given: Callable[[str, Any], Given | None],
) -> tuple[dict[str, object], dict[str, Any]]:
    """As `Plan.export`. `given` gets a leaf with its name, and gives None if it is no tensor."""
    if address is None:
        raise InputError("a case file cannot name this reference")
    arrays: dict[str, Any] = {}

    def entry(name: str, value: Any) -> object:
        if type(value) in (list, tuple):
            return [entry(f"{name}[{at}]", own) for at, own in enumerate(value)]
        if isinstance(value, str):
            return {"text": value}
        if type(value) in (bool, int, float):
            return value
        if (tensor := given(name, value)) is None:
            raise InputError(f"a case file cannot hold the argument {name}")
        file = re.sub(r"[^\w.]+", "_", name).rstrip("_") + ".npy"
        while file.lower() in map(str.lower, arrays):  # Some file systems ignore case.
            file = f"_{file}"
        kind = format_named(dtype := tensor.array.dtype.name)
        is_fp8 = kind is not INTEGER and kind.itemsize == 1
        arrays[file] = tensor.array.astype("float32" if is_fp8 else tensor.array.dtype, order="C")
        found = {"strides": tensor.strides, "requires_grad": tensor.requires_grad}
        return {"file": file, "dtype": dtype} | {k: x for k, x in found.items() if x is not None}

    optional = [name for name, own in parameters_of(function).items() if own.default is None]
    inputs = {}
    for name, tree in trees.items():
        if name.startswith("args[") and not hasattr(tree, "shape"):
            raise InputError(f"a case file cannot hold the argument {name}, which has no name")
        if not (tree is None and name in optional):
            inputs[name] = entry(name, tree)
    keys: dict[str, object] = {"reference": address}
    if seeds := [own for own in cotangents if own is not None]:
        keys["backward"] = entry("cotangent", seeds)
    return keys | {"inputs": inputs}, arrays


def write(
    file: Path,
    dumps: Callable[[dict[str, Any]], bytes],
    arguments: tuple[Sequence[Any], Mapping[str, Any]],
    cotangents: Sequence[Any],
    keys: Mapping[str, object],
) -> None:
    """The keywords of `verify.Reference`, for a probe that no case file can replay."""
    backward = [own for own in cotangents if own is not None] or False
    try:
        content = dumps(
            {"args": arguments[0], "kwargs": arguments[1], "backward": backward, **keys}
        )
    except Exception as error:
        raise InputError(f"the arguments cannot be saved ({error})") from None
    with within(file):
        file.parent.mkdir(parents=True, exist_ok=True)
        (draft := file.with_suffix(".part")).write_bytes(content)
        draft.replace(file)


def replay(loaded: str) -> str:
    """A statement that checks a kernel on that file, given an expression that loads it."""
    return f"verify.assert_accurate(verify.Reference(reference, **{loaded}), kernel, probes=False)"
