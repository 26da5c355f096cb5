"""NumPy's .npy files. Nothing is unpickled, and sizes are checked before data is read."""

import tokenize
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from verify import limits
from verify.errors import InputError
from verify.numerics.arrays import Floats
from verify.numerics.formats import BFLOAT16_BITS, RESULT_FORMATS, Format

# The exceptions that NumPy raises for a damaged header.
DAMAGE = (ValueError, OverflowError, SyntaxError, TypeError, EOFError, tokenize.TokenError)


def open_array(path: Path) -> NDArray[Any]:
    """The array as stored, mapped and not yet read."""
    with path.open("rb") as stream:
        if stream.read(len(np.lib.format.MAGIC_PREFIX)) != np.lib.format.MAGIC_PREFIX:
            raise InputError("not a .npy file, as numpy.save writes; name it after its own format")
    try:
        with np.errstate(over="ignore"):
            array = np.lib.format.open_memmap(path, mode="r")
    except DAMAGE as error:
        if "Python objects" in str(error):
            raise InputError(
                "it holds pickled Python objects, which are never loaded; "
                "save a sparse matrix with scipy.sparse.save_npz"
            ) from None
        raise InputError(f"not a whole .npy file of numbers ({error})") from None
    if path.stat().st_size > array.offset + array.nbytes:
        raise InputError("there is more after the array than its header gives: a second array?")
    limits.require(array.size, limits.ELEMENTS, "elements")
    return np.asarray(array)


def from_bits(stored: NDArray[Any], kind: Format | None) -> NDArray[Any]:
    """NumPy has no bfloat16 or 8-bit floats, so a file holds their bits as void or unsigned."""
    is_bits = stored.dtype.name.startswith(("void", "uint")) and not stored.dtype.names
    if not (kind and is_bits and stored.itemsize == kind.itemsize) or hasattr(np, kind.name):
        return stored
    return stored.astype(stored.dtype.newbyteorder("="), copy=False).view(kind.dtype)


def real_floats(stored: NDArray[Any]) -> Floats:
    """A copy in binary64, which holds narrower floats exactly and integers to nearest."""
    if stored.dtype == BFLOAT16_BITS:
        stored = (stored.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    is_numpys = stored.dtype.kind in "biuf" and stored.itemsize <= 8
    if not is_numpys and stored.dtype.name not in RESULT_FORMATS:
        hint = '; for bfloat16, set storage = "bfloat16"' if stored.dtype == np.dtype("V2") else ""
        raise InputError(
            f"expected real numbers of at most 64 bits, found type {stored.dtype}{hint}"
        )
    with np.errstate(invalid="ignore"):
        return np.array(stored, dtype=np.float64, order="C")


def finite_floats(stored: NDArray[Any]) -> Floats:
    return require_finite(real_floats(stored))


def require_finite(array: Floats) -> Floats:
    refuse_elements(array, ~np.isfinite(array), "which is not finite")
    return array


def refuse_elements(array: Floats, wrong: NDArray[np.bool_], why: str) -> None:
    """Raise an error that names the first element marked as `wrong`, if there is one."""
    if wrong.any():
        place = np.unravel_index(int(wrong.argmax()), array.shape)
        raise InputError(f"element {list(map(int, place))} is {float(array[place])}, {why}")
