"""The lengths that probes give to axes."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence

from verify.graph.nodes import Shape
from verify.operations.reference.probes.axes import Axis, Lengths
from verify.operations.reference.probes.uses import Uses, work

_SMALL = 1.5e6  # Of `work`. A probe of this size takes about a tenth of a second.
_LOOP = 1000  # A graph of more nodes has a loop, and only fewer turns make it cheaper.
_BATCH, _LEAST_BATCH, _TURNS, _TILE = 8, 2, 16, 128
_SHORT = 16


def cuts(
    axes: Sequence[Axis],
    uses: Uses,
    shapes: Mapping[str, Shape],
    is_valid: Callable[[Lengths], bool],
) -> Iterator[Lengths]:
    """Smaller copies of a large case. Each asks less of the kernel than the one before."""
    total, is_loop = work(uses.graph), len(uses.graph.nodes) > _LOOP
    rows = [axis for axis in axes if axis.length in uses.reduced_lengths]
    batches = [axis for axis in axes if axis not in rows]

    def is_small(lengths: Lengths) -> bool:
        return total * _elements(shapes, lengths) <= _SMALL * _elements(shapes, {})

    def cut(*stages: tuple[Sequence[Axis], int]) -> Lengths:
        """Each stage halves the longest of its axes, again and again, down to its least length."""
        found: dict[Axis, int] = {}
        for own, least in stages:
            free = [axis for axis in own if found.get(axis, axis.length) > least]
            while free and (is_loop or not is_small(found)):
                axis = max(free, key=lambda axis: found.get(axis, axis.length))
                length = max(_power_below(found.get(axis, axis.length)), least)
                if axis not in found and not is_valid(found | {axis: length}):
                    free.remove(axis)
                    continue
                found[axis] = length
                free = [axis for axis in free if found.get(axis, axis.length) > least]
        return found

    first = [axis for axis in axes if any(at == 0 for _, at in axis.places)][:1]
    plans = [
        [(batches, _BATCH), (rows, _TILE), (batches, _LEAST_BATCH)],
        [(batches, _TILE), (rows, _TILE)],
        [(first, _BATCH), (first, _LEAST_BATCH)],
        [(first, _TILE)],
    ]
    if is_loop:
        plans[0] = [(list(axes), _TURNS)]
    seen: list[Lengths] = [{}]
    for stages in plans:
        if (found := cut(*stages)) not in seen:
            seen.append(found)
            yield found


def _elements(shapes: Mapping[str, Shape], lengths: Lengths) -> int:
    new = {place: n for axis, n in lengths.items() for place in axis.places}
    sizes = ([new.get((k, at), n) for at, n in enumerate(shape)] for k, shape in shapes.items())
    return sum(map(math.prod, sizes))


def _power_below(length: int) -> int:
    return 1 << (length - 1).bit_length() - 1


def short(now: Lengths, uses: Uses) -> Lengths:
    """A miscount of one is 1 / n of a row, and the allowance of a sum grows with n."""
    rows = {a: n for a, n in now.items() if a.length in uses.reduced_lengths and n > _SHORT}
    return rows and {
        a: _SHORT if a in rows else min(n, _BATCH) for a, n in now.items() if n > _BATCH
    }


def off_a_tile(now: Lengths, uses: Uses) -> Lengths:
    """One less, so that no kernel's largest size is passed. An axis that is halved stays even."""
    whole = {axis.length for axis in now}
    halved = {2 * length for length in uses.lengths - whole}
    return {
        axis: length - (2 if axis.length in halved else 1)
        for axis, length in now.items()
        if length % 4 == 0 and not axis.numbers
    }


def aligned(length: int) -> list[int]:
    """Other lengths that are whole tiles wherever this one is."""
    return [n for n in (length // 2, 2 * length) if n > 1]
