"""Writes a reference's arguments as the keys of a case file, or in a file of PyTorch's."""

import io
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from verify.errors import InputError, within
from verify.numerics.formats import INTEGER
from verify.operations.reference.pytorch.arguments import Function, parameters_of, state_of
from verify.operations.reference.pytorch.calls import Calls
from verify.operations.reference.pytorch.tensors import format_of, is_sparse, values_of

_FILE = "probe.pt"


def case_keys(
    function: Function, calls: Calls, address: str | None, has_autocast: bool
) -> tuple[dict[str, object], dict[str, Any]]:
    if address is None or has_autocast:
        raise InputError("a case file cannot name this reference")
    arrays: dict[str, Any] = {}

    def entry(name: str, value: Any) -> object:
        if isinstance(value, list | tuple):
            return [entry(f"{name}[{at}]", own) for at, own in enumerate(value)]
        if isinstance(value, str):
            return {"text": value}
        if type(value) in (bool, int, float):
            return value
        if not isinstance(value, Tensor) or is_sparse(value) or value.is_complex():
            raise InputError(f"a case file cannot hold the argument {name}")
        file = re.sub(r"[^\w.]+", "_", name) + ".npy"
        while file in arrays:
            file = f"_{file}"
        kind, dtype = format_of(value.dtype), str(value.dtype).removeprefix("torch.")
        values = values_of(value)
        arrays[file] = values.astype(
            "float32" if kind.itemsize == 1 else dtype if kind is INTEGER else kind.dtype
        )
        found: dict[str, object] = {"file": file, "dtype": dtype}
        if not value.is_contiguous():
            found["strides"] = list(value.stride())
        if calls.differentiated and name in calls.arguments.tensors and kind is not INTEGER:
            found["requires_grad"] = name in calls.differentiated
        return found

    optional = [name for name, own in parameters_of(function).items() if own.default is None]
    inputs = {}
    for name, tree in calls.arguments.trees.items():
        if name.startswith("args[") and not isinstance(tree, Tensor):
            raise InputError(f"a case file cannot hold the argument {name}, which has no name")
        if not (tree is None and name in optional):
            inputs[name] = entry(name, tree)
    inputs |= {name: entry(name, own) for name, own in state_of(function).items()}
    keys: dict[str, object] = {"reference": address}
    if calls.differentiated:
        keys["backward"] = entry("cotangent", [own for own in calls.seeds if own is not None])
    return keys | {"inputs": inputs}, arrays


def save(
    folder: Path,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    cotangents: Sequence[Tensor | None],
    keys: Mapping[str, object],
) -> tuple[Path, str]:
    """The file, and a statement that checks a kernel on it."""
    backward = [own for own in cotangents if own is not None] or False
    saved, content = {"args": args, "kwargs": kwargs, "backward": backward, **keys}, io.BytesIO()
    try:
        torch.save(saved, content)
    except Exception as error:
        raise InputError(f"PyTorch cannot save the arguments ({error})") from None
    with within(file := folder / _FILE):
        folder.mkdir(parents=True, exist_ok=True)
        (draft := file.with_suffix(".part")).write_bytes(content.getvalue())
        draft.replace(file)
    is_plain = not torch.serialization.get_unsafe_globals_in_checkpoint(file)
    loaded = f'torch.load("{file.as_posix()}"{"" if is_plain else ", weights_only=False"})'
    problem = f"verify.Reference(reference, **{loaded})"
    return file, f"verify.assert_accurate({problem}, kernel, probes=False)"
