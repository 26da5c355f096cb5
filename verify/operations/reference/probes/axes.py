"""Which axes of the arguments may take other lengths, and the arguments at those lengths."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

import numpy as np

from verify.numerics.arrays import Floats
from verify.operations.reference.probes.patterns import is_masked, tables
from verify.operations.reference.probes.uses import MASKED
from verify.operations.reference.trace import Change, Source

_NAMES_AN_AXIS = 4  # A Python integer up to this may be the number of an axis, and not its length.
_MOST_PARTS = 4


class Axis(NamedTuple):
    """Axes of several tensors, which change together."""

    length: int
    places: tuple[tuple[str, int], ...]
    numbers: tuple[str, ...] = ()  # Python integers among the arguments that equal its length.

    @property
    def name(self) -> str:
        return "{}.shape[{}]".format(*self.places[0])


Lengths = Mapping[Axis, int]  # Of those that differ from the case's.


def find_axes(
    source: Source, fixed: Collection[tuple[str, int]], is_valid: Callable[[Lengths], bool]
) -> list[Axis]:
    """Axes of equal length go together, unless one tensor has two and the reference parts them."""
    by_length = defaultdict[int, list[tuple[str, int]]](list)
    for name, shape in source.shapes.items():
        for axis, length in enumerate(shape):
            by_length[length].append((name, axis))
    fixed = {*fixed, *_bound_by_values(source)}
    totals = {int(source.values(name).sum()) for name in source.indices}
    found = []
    for length, places in by_length.items():
        numbers = tuple(name for name, value in source.numbers.items() if value == length)
        is_cut_up = length in totals and not _has_offsets(source, length)
        if length > 2 and not is_cut_up and not (numbers and length <= _NAMES_AN_AXIS):
            whole = Axis(length, tuple(places), numbers)
            found += [whole] if numbers else _parted(whole, source, is_valid)
    return [axis for axis in found if fixed.isdisjoint(axis.places)]


def _has_offsets(source: Source, length: int) -> bool:
    return any(source.values(name).max() == length for name in source.indices)


def _bound_by_values(source: Source) -> set[tuple[str, int]]:
    """The last axis of a table or of offsets, and every axis of what cannot be rebuilt."""
    floats = {name: source.values(name) for name in source.floats}
    found = {(name, floats[name].ndim - 1) for name in tables(floats)}
    lengths = {n for shape in source.shapes.values() for n in shape}
    for name in source.indices:
        x = source.values(name)
        if x.ndim == 1 and x[-1] in lengths and (np.diff(x) >= 0).all():
            found.add((name, 0))
    return found | {(k, axis) for k in source.opaque for axis in range(len(source.shapes[k]))}


def _parted(whole: Axis, source: Source, is_valid: Callable[[Lengths], bool]) -> list[Axis]:
    """Tensors of one rank stay alike, so queries and keys keep one length."""
    parts = defaultdict[object, list[tuple[str, int]]](list)
    for name, axis in whole.places:
        parts[len(source.shapes[name]), axis].append((name, axis))
    if len(dict(whole.places)) == len(whole.places) or len(parts) > _MOST_PARTS:
        return [whole]
    for count in range(1, len(parts) // 2 + 1):
        for chosen in itertools.combinations(parts.values(), count):
            these = tuple(place for part in chosen for place in part)
            those = tuple(place for place in whole.places if place not in these)
            both = [Axis(whole.length, own) for own in (these, those)]
            if all(is_valid({axis: whole.length // 2}) for axis in both):
                return both
    return [whole]


def resized(source: Source, lengths: Lengths) -> Change | None:
    """The start of each tensor, repeated if need be. None if its values would lose their sense."""
    wanted = {place: n for axis, n in lengths.items() for place in axis.places}
    arrays = {}
    for name, shape in source.shapes.items():
        new = tuple(wanted.get((name, axis), n) for axis, n in enumerate(shape))
        if name in source.opaque or (new == shape and name not in source.indices):
            continue
        old = source.values(name)
        x: Floats | None = fitted(old, new)
        for axis, length in lengths.items() if name in source.indices else ():
            x = None if x is None else _within(x, float(old.max()), axis.length, length)
        if x is None or _has_new_masked_rows(old, x, name in source.floats):
            return None
        arrays[name] = x
    return Change(arrays, {name: n for axis, n in lengths.items() for name in axis.numbers})


def fitted(x: Floats, shape: tuple[int, ...]) -> Floats:
    x = x[tuple(map(slice, shape))]
    for axis, length in enumerate(shape):
        x = x if length == x.shape[axis] else x.take(np.arange(length), axis, mode="wrap")
    return np.array(x, order="C")


def _within(x: Floats, largest: float, old: int, new: int) -> Floats | None:
    """Integers that may be indices, lengths or offsets along an axis, for its new length.

    Their order is kept, and so are zeros, negative ones, and an offset that ends the axis.
    Those of one row stay distinct, as a token's experts are, unless some were equal already.
    """
    top = new if largest == old else new - 1
    if largest > old or (x.max() <= top and x.max() != old):
        return x
    distinct, places = np.unique(x[x > 0], return_inverse=True)
    mapped = np.clip(np.floor(distinct * new / old), 1, top)
    if len(distinct) <= top:
        ranks = np.arange(1, len(distinct) + 1)
        mapped = np.minimum(np.maximum.accumulate(np.maximum(mapped - ranks, 0)), top - len(ranks))
        mapped += ranks
    found = x.copy()
    found[x > 0] = mapped[places]
    return None if _has_repeats(found) > _has_repeats(x) else found


def _has_repeats(x: Floats) -> bool:
    ranked = np.sort(np.atleast_1d(x))
    return bool(((np.diff(ranked) == 0) & (ranked[..., 1:] >= 0)).any())


def _has_new_masked_rows(old: Floats, new: Floats, is_float: bool) -> bool:
    """Kernels differ on a row that is wholly masked. Either truth value may be the mask."""

    def whole_rows(x: Floats) -> list[bool]:
        masks = [is_masked(x)] if is_float else [x == 0, x == 1]
        return [bool(mask.all(-1).any()) for mask in masks]

    is_mask = new.min() <= -MASKED if is_float else old.ndim > 1 and 0 <= old.min() < old.max() <= 1
    return bool(is_mask) and any(map(bool.__gt__, whole_rows(new), whole_rows(old)))
