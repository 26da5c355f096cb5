"""Archives from `scipy.sparse.save_npz` and `numpy.savez`. Nothing is unpickled."""

import math
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from verify import limits
from verify.errors import InputError, unknown
from verify.io.entries import Entries, require_size
from verify.io.npy import DAMAGE

_WIDEST_ITEM = 64  # Bytes. SciPy stores the name of the format as text.
_DAMAGE = (*DAMAGE, LookupError, AttributeError, RuntimeError, zipfile.BadZipFile, zlib.error)


def read_npz(
    path: Path, variable: str | None, default: str | None = None
) -> NDArray[Any] | Entries:
    try:
        with zipfile.ZipFile(path) as archive:
            sizes = {name.removesuffix(".npy"): _size(archive, name) for name in archive.namelist()}
        with np.load(path) as arrays:
            if not {"format", "shape", "data"} <= sizes.keys():
                name = choose(list(sizes), variable, default)
                limits.require(sizes[name], limits.ELEMENTS, "elements")
                return np.asarray(arrays[name])
            limits.require(max(sizes.values()), limits.ENTRIES, "entries")
            limits.require(sizes["shape"], 2, "dimensions")
            require_size(tuple(map(int, arrays["shape"])), sizes["data"])
        return Entries.of(scipy.sparse.load_npz(path))
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(f"not a whole .npz file of numbers ({error})") from None


def choose(names: Sequence[str], variable: str | None, default: str | None = None) -> str:
    """The variable that was asked for, or else `default` if the file has it, or the only one."""
    if variable is None and default in names:
        variable = default
    if not names:
        raise InputError("the file holds no array of numbers")
    if variable is None and len(names) > 1:
        raise InputError(
            f"the file holds {', '.join(names[:20])}; name one, as in "
            f'{{ file = "...", variable = "{names[0]}" }}'
        )
    if variable is not None and variable not in names:
        raise unknown("variable", variable, names)
    return variable or names[0]


def _size(archive: zipfile.ZipFile, name: str) -> int:
    """A member's number of elements, from its header alone. A very wide item counts as several."""
    with archive.open(name) as stream:
        old = np.lib.format.read_magic(stream) == (1, 0)
        read = np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
        shape, _, kind = read(stream)
    return math.prod(shape) * (1 + kind.itemsize // _WIDEST_ITEM)
