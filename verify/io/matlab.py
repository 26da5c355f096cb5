"""MATLAB's .mat files, up to version 7.

SciPy's parser can crash the interpreter on a damaged file. So it runs in a process of its own,
as `python -m`, and hands the variable back as an .npz file, which is checked like any other.
"""

import math
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse
from numpy.typing import NDArray

from verify import limits
from verify.errors import CannotRunError, InputError
from verify.io.entries import Entries, require_size
from verify.io.npz import choose, read_npz

_NOT_NUMBERS = ("cell", "struct", "char", "object", "function", "opaque", "unknown")


def read_mat(path: Path, variable: str | None, square: bool) -> NDArray[Any] | Entries:
    """With `square` and no variable named, only square matrices are considered."""
    path.open("rb").close()  # Report a missing file here, not in the child process.
    with tempfile.TemporaryDirectory() as scratch:
        result = Path(scratch) / "variable.npz"
        arguments = [str(path), str(result), variable or "", "square" if square else ""]
        child = subprocess.run(
            [sys.executable, "-P", "-W", "ignore", "-m", __name__, *arguments],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONUTF8": "1"},
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            check=False,
        )
        if child.returncode == CannotRunError.exit_code:
            place = tempfile.gettempdir()
            raise CannotRunError(f"{path}: cannot unpack it in {place}: {child.stdout.strip()}")
        if child.returncode:
            raise InputError(child.stdout.strip() or "the MATLAB file is damaged")
        return read_npz(result, None)


def _variable(path: str, variable: str | None, square: bool) -> Any:
    listed = scipy.io.whosmat(path, appendmat=False)
    if variable is None and any(found[::2] == ("Problem", "struct") for found in listed):
        variable = "Problem.A"
    if variable is None:
        shapes = {name: shape for name, shape, kind in listed if kind not in _NOT_NUMBERS}
        # A scalar that is saved with a matrix is taken for a parameter, and passed over.
        fitting = [
            n for n, s in shapes.items() if math.prod(s) > 1 and (s[0] == s[-1] or not square)
        ]
        variable = choose(fitting or list(shapes), None)
    name, *fields = variable.split(".")
    choose([found[0] for found in listed], name)
    for _, shape, kind in (found for found in listed if found[0] == name):
        require_size(shape, 0)
        if kind != "sparse":
            limits.require(math.prod(shape), limits.ELEMENTS, "elements")

    def loaded(in_its_class: bool) -> Any:
        found = scipy.io.loadmat(path, None, False, variable_names=[name], mat_dtype=in_its_class)
        value = found[name]
        for field in fields:
            value = value[choose(value.dtype.names or (), field)].item()
        return value

    # MATLAB may store whole numbers of any class as integers. SciPy drops an imaginary part when
    # it converts them back, so a complex array is left as it is.
    if (value := loaded(False)).dtype.kind not in "biufc":
        raise InputError(f"{variable} is not an array of numbers")
    if not isinstance(value, np.ndarray):
        return value
    return np.ascontiguousarray(loaded(True) if value.dtype.kind in "iu" else value)


def _convert(path: str, result: str, variable: str, square: str) -> None:
    try:
        value = _variable(path, variable or None, bool(square))
    except InputError as error:
        print(error)
    except NotImplementedError:
        print("MATLAB's version 7.3 is not supported; save the file with -v7")
    except Exception as error:  # SciPy raises many types of error for a damaged file.
        print(f"not a whole MATLAB file of version 7 or less; in Octave, save with -v7 ({error})")
    else:
        try:
            if isinstance(value, np.ndarray):
                np.savez(result, value)
            else:
                scipy.sparse.save_npz(result, value, compressed=False)
        except OSError as error:
            print(error.strerror)
            sys.exit(CannotRunError.exit_code)
        return
    sys.exit(1)


if __name__ == "__main__":
    _convert(*sys.argv[1:])
