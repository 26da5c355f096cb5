"""The cotangents for which gradients are judged."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from verify.errors import InputError
from verify.text import counted

_SEED = 0x5EED  # It is unlikely to be that of a test's own inputs.
NO_GRADIENT = "backward is asked for, but no output of the reference has a gradient"


class Like(NamedTuple):
    """As `backward`: random cotangents for the outputs that have one here. A scalar's is kept."""

    cotangents: Sequence[Any]


def is_drawn(backward: Any) -> bool:
    return backward is True or isinstance(backward, Like)


def chosen(
    outputs: Mapping[str, Any],
    wanting: Sequence[bool],
    backward: Any,
    leaves_of: Callable[[Any], list[Any]],
) -> list[Any]:
    """For each output, the user's tensor, a drawn array of float64, or None.

    NumPy draws them, so that they are the same on every device and in every library.
    """
    generator = np.random.default_rng(_SEED)

    def drawn(y: Any) -> Any:
        return generator.standard_normal(tuple(y.shape))

    if backward is True:
        pairs = zip(outputs.values(), wanting, strict=True)
        return [drawn(y) if wants else None for y, wants in pairs]
    if isinstance(backward, Like):
        olds = zip(backward.cotangents, outputs.values(), strict=True)
        return [old if old is None or not y.ndim else drawn(y) for old, y in olds]
    listed = leaves_of(backward)
    if len(listed) == sum(wanting):
        listed = [listed.pop(0) if wants else None for wants in wanting]
    if len(listed) != len(outputs) or not all(x is None or hasattr(x, "shape") for x in listed):
        raise InputError(f"backward: expected True, False or {counted(sum(wanting), 'cotangent')}")
    for cotangent, (name, y) in zip(listed, outputs.items(), strict=True):
        if cotangent is not None and tuple(cotangent.shape) != tuple(y.shape):
            raise InputError(
                f"backward: the cotangent of {name} has the shape {tuple(cotangent.shape)}, "
                f"not {tuple(y.shape)}"
            )
    return listed
