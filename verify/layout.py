"""How a dense input lies in memory."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

ALIGNMENT = 16  # In bytes: that of the widest load.


class Layout(NamedTuple):
    """The input is `buffer[..., offset::step]`, of a buffer in C order."""

    offset: int = 0
    step: int = 1

    def pitch(self, width: int) -> int:
        """The length of the buffer's rows."""
        return self.offset + width * self.step

    def placed(self, array: NDArray[Any], upload: Callable[[NDArray[Any]], Any]) -> Any:
        """A view of an uploaded buffer, whose gaps hold NaN."""
        if self == Layout():
            return upload(array)
        buffer = np.full((*array.shape[:-1], self.pitch(array.shape[-1])), np.nan, array.dtype)
        buffer[..., self.offset :: self.step] = array
        return upload(buffer)[..., self.offset :: self.step]
