"""Arguments that are one array, or that share memory.

A trace gives each argument a copy of its own. A reference for which that matters is refused.
"""

import math
from collections.abc import Collection, Iterable, Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np

from verify.errors import InputError
from verify.graph.nodes import Graph
from verify.graph.rounding import float_formats
from verify.numerics.arrays import Floats

Extent = tuple[int, tuple[int, ...], tuple[int, ...], int]  # Address, shape, strides and itemsize.


def require_apart(
    arguments: Mapping[str, Extent], others: Mapping[str, Extent], written: Collection[str]
) -> None:
    """A write to one copy would not reach another. `others` are those of a closure or a module."""

    def at(address: int, shape: Any, strides: Any, itemsize: int) -> Any:
        """It is never read, since it may lie on a GPU or have been freed."""
        layout = {"shape": shape, "strides": strides, "typestr": f"V{itemsize}", "version": 3}
        return SimpleNamespace(__array_interface__=layout | {"data": (address, True)})

    every = {**arguments, **others}
    for name in (own for own in written if own in every):
        for other, extent in (every if name in arguments else arguments).items():
            if other != name and np.shares_memory(at(*every[name]), at(*extent)):
                raise InputError(
                    f"the reference writes into {name}, which shares memory with {other}; "
                    "give a copy for one of them, or pass the array once"
                )


def repeated(arrays: Mapping[str, Any]) -> dict[str, str]:
    """The name of each that is the same object as an earlier one, with that one's name."""
    first: dict[int, str] = {}
    names = {name: first.setdefault(id(x), name) for name, x in arrays.items()}
    return {name: earlier for name, earlier in names.items() if name != earlier}


def require_same_result(
    repeats: Mapping[str, str], graph: Graph, apart: Iterable[Floats], shared: Iterable[Floats]
) -> None:
    """Of a run on separate copies, and of one in which repeated arguments are one array.

    Half of the bits must agree. Libraries take other steps to the same truth for one array, as
    PyTorch's attention and NumPy's `a @ a.T` do.
    """
    tolerance = math.sqrt(coarsest_unit(graph))
    apart, shared = list(apart), list(shared)
    if [y.shape for y in apart] != [y.shape for y in shared] or not all(
        is_close(real, own, tolerance) for own, real in zip(apart, shared, strict=True)
    ):
        name, earlier = next(iter(repeats.items()))
        raise InputError(
            f"the reference gives another result when {earlier} and {name} are one array than when "
            "they are copies, as by a test with `is` or its own autograd; pass the array once, or "
            "give a copy"
        )


def coarsest_unit(graph: Graph) -> float:
    return max((kind.unit for kind in float_formats(graph)), default=0.0)


def is_close(real: Floats, own: Floats, tolerance: float) -> bool:
    """Where `own` is finite, and relative to the largest of those."""
    real, own = real[is_known := np.isfinite(own)], own[is_known]
    return bool((np.abs(real - own) <= tolerance * np.abs(own).max(initial=0)).all())
