"""Results that are kept for as long as the object that they were made from."""

import weakref
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np

from verify.numerics.arrays import DeviceArray, beside, for_any_stream

T = TypeVar("T")

_TABLES: dict[int, dict[Hashable, Any]] = {}


def table_of(owner: object) -> dict[Hashable, Any]:
    """Nothing in it may refer to its owner, or both would live for ever."""
    if (found := _TABLES.get(id(owner))) is None:
        weakref.finalize(owner, _TABLES.pop, id(owner), None)
        found = _TABLES[id(owner)] = {}
    return found


def kept(owner: object, key: Hashable, make: Callable[[], T]) -> T:
    """The owner must never change."""
    if key not in (table := table_of(owner)):
        table[key] = make()
    found: T = table[key]
    return found


def kept_beside(array: DeviceArray, other: DeviceArray) -> DeviceArray:
    """As `beside`. An array that never changes is copied to a GPU only once."""
    if isinstance(other, np.ndarray) or not isinstance(array, np.ndarray):
        return beside(array, other)
    return kept(array, ("on", other.device.id), lambda: for_any_stream(array, other.device.id))
