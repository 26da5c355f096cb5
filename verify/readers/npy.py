"""NumPy's .npy files. Nothing is unpickled, and sizes are checked before data is read."""

import tokenize
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from verify import limits
from verify.arrays import Floats
from verify.errors import InputError


def open_array(path: Path) -> NDArray[Any]:
    """The array as stored, mapped and not yet read."""
    try:
        with np.errstate(over="ignore"):
            array: NDArray[Any] = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, OverflowError, SyntaxError, tokenize.TokenError) as error:
        raise InputError(f"not a whole .npy file of numbers ({error})") from None
    limits.require(array.size, limits.ELEMENTS, "elements")
    return array


def finite_floats(stored: NDArray[Any]) -> Floats:
    """A copy in binary64, which holds narrower floats exactly and integers to nearest."""
    if stored.dtype.kind not in "biuf" or stored.dtype.itemsize > 8:
        raise InputError(f"expected real numbers of at most 64 bits, found type {stored.dtype}")
    with np.errstate(invalid="ignore"):
        array = np.array(stored, dtype=np.float64, order="C")
    finite = np.isfinite(array)
    if not finite.all():
        place = np.unravel_index(finite.argmin(), array.shape)
        raise InputError(f"element {list(map(int, place))} is {array[place]}, which is not finite")
    return array


def read_output(path: Path) -> Floats:
    """A kernel's saved result, whatever its values."""
    stored = open_array(path)
    if stored.dtype.kind != "f" or stored.dtype.itemsize != 8:
        raise InputError(f"an output must be float64, and this is {stored.dtype}")
    return np.array(stored, dtype=np.float64, order="C")
