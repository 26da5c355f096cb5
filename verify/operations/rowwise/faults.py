"""A planted fault as a user's function."""

from collections.abc import Callable
from typing import Any

import numpy as np

from verify.numerics.arrays import Floats
from verify.numerics.formats import Format


def as_function(
    compute: Callable[[Floats], Floats], storage: Format
) -> Callable[..., tuple[Floats, ...]]:
    """`compute` takes rows in binary64. Its input and its result are rounded to `storage`."""

    def function(x: Any) -> tuple[Floats, ...]:
        with np.errstate(all="ignore"):
            rows = storage.round(x.astype(np.float64).reshape(-1, x.shape[-1]))
            return (storage.round(compute(rows)).reshape(x.shape),)

    return function
