"""The keys of a case file that declare a kernel's arithmetic."""

from collections.abc import Mapping

import numpy as np

from verify.errors import InputError, unknown
from verify.io.toml import field
from verify.numerics.arrays import Floats
from verify.numerics.formats import FLOAT32, FORMATS, Arithmetic, Format

KEYS = ("accumulate", "flush")


def read_format(table: Mapping[str, object], key: str) -> Format | None:
    """By name; in Python also as a type of NumPy, PyTorch or JAX."""
    if key not in table:
        return None
    given = table[key]
    name = str(getattr(given, "__name__", given)).removeprefix("torch.")
    if name not in FORMATS:
        raise unknown(key, name, FORMATS)
    return FORMATS[name]


def read_arithmetic(table: Mapping[str, object], storage: Format) -> Arithmetic:
    """From the table `[arithmetic]`. Sums of 16-bit numbers default to float32."""
    usual = storage if storage.contains(FLOAT32) else FLOAT32
    return Arithmetic(
        storage, read_format(table, "accumulate") or usual, field(table, "flush", bool, False)
    )


def require_range(values: Floats, arithmetic: Arithmetic, what: str) -> None:
    size = float(np.abs(values).max(initial=0.0))
    for kind in arithmetic.formats:
        if size > kind.largest:
            raise InputError(f"{what} reaches {size:.3g}, which is more than {kind.name} holds")
