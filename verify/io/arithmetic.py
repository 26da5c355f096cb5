"""The keys of a case file that declare a kernel's arithmetic."""

from typing import Any

import numpy as np

from verify.errors import InputError, unknown, within
from verify.io.keys import Keys
from verify.numerics.arrays import Floats
from verify.numerics.formats import FLOAT32, FORMATS, Arithmetic, Format


class ArithmeticKeys(Keys):
    """The table `[arithmetic]`. An operation adds its own keys in a subclass."""

    accumulate: Any = None
    flush: bool = False

    def read(self, storage: Format) -> Arithmetic:
        """Sums of 16-bit numbers default to float32."""
        default = storage if storage.contains(FLOAT32) else FLOAT32
        with within("arithmetic"):
            accumulate = read_format("accumulate", self.accumulate)
        return Arithmetic(storage, accumulate or default, self.flush)


def read_format(key: str, given: object) -> Format | None:
    """The format that a key names. From Python it may be a type of NumPy, PyTorch or JAX."""
    if given is None:
        return None
    name = str(getattr(given, "__name__", given)).removeprefix("torch.")
    if name not in FORMATS:
        raise unknown(key, name, FORMATS)
    return FORMATS[name]


def require_range(values: Floats, arithmetic: Arithmetic, what: str) -> None:
    size = float(np.abs(values).max()) if values.size else 0.0
    for kind in arithmetic.formats:
        if size > kind.largest:
            raise InputError(f"{what} reaches {size:.3g}, which is more than {kind.name} holds")
