"""Tensors from .safetensors files. Sizes are checked before data is read."""

import math
from pathlib import Path
from typing import Any

import safetensors
from numpy.typing import NDArray

from verify import limits
from verify.errors import InputError
from verify.io.npz import choose
from verify.numerics.formats import BFLOAT16, FLOAT8_E4M3FN, FLOAT8_E5M2

_PLAIN = {"BOOL", "F16", "F32", "F64", *(f"{s}{n}" for s in "IU" for n in (8, 16, 32, 64))}
_OTHERS = {"BF16": BFLOAT16, "F8_E4M3": FLOAT8_E4M3FN, "F8_E5M2": FLOAT8_E5M2}


def read_safetensors(path: Path, variable: str | None, default: str | None) -> NDArray[Any]:
    path.open("rb").close()  # The library's own errors of the system have no number.
    try:
        with safetensors.safe_open(path, "numpy") as tensors:
            name = choose(tensors.keys(), variable, default)
            header = tensors.get_slice(name)
            limits.require(math.prod(header.get_shape()), limits.ELEMENTS, "elements")
            if (code := header.get_dtype()) in _PLAIN:
                found: NDArray[Any] = tensors.get_tensor(name)
                return found
            if code not in _OTHERS:
                raise InputError(f"{name} has the type {code}, which is not covered")
            kind = _OTHERS[code].dtype  # This also teaches NumPy the name bfloat16.
            found = tensors.get_tensor(name) if code == "BF16" else _bytes_of(path, name)
            return found.view(kind)
    except safetensors.SafetensorError as error:
        raise InputError(f"not a whole .safetensors file ({error})") from None


def _bytes_of(path: Path, name: str) -> NDArray[Any]:
    """The library gives 8-bit floats only as PyTorch's tensors."""
    try:
        import torch
    except ImportError:
        raise InputError(f"{name} holds 8-bit floats, and reading those needs PyTorch") from None
    with safetensors.safe_open(path, "pt") as tensors:
        found: NDArray[Any] = tensors.get_tensor(name).view(torch.uint8).numpy()
    return found.copy()
