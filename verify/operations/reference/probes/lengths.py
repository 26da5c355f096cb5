"""The lengths that probes give to axes."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from verify.graph.nodes import Shape
from verify.operations.reference.probes.axes import Axis, Lengths
from verify.operations.reference.probes.uses import Uses, work

# Of `work`. Batches are cut until a probe takes a few hundredths of a second. Rows are cut only
# from a larger one, since a kernel may be built for their length, and a fault may need it.
_SMALL, _MODERATE = 5e5, 2e6
_LOOP = 1000  # A graph of more nodes has a loop, and only fewer turns make it cheaper.
_BATCH, _LEAST_BATCH, _TURNS, _TILE = 8, 2, 16, 128
_SHORT, _SHORT_SIDE = 16, 4  # The second is for a sum along several axes.

_Stage = tuple[Sequence[Axis], int, float]  # Axes, their least length, and the work to aim at.


def cuts(
    axes: Sequence[Axis],
    uses: Uses,
    shapes: Mapping[str, Shape],
    is_valid: Callable[[Lengths], bool],
) -> Iterator[Lengths]:
    """Smaller copies of a large case. Each asks less of the kernel than the one before."""
    total, is_loop = work(uses.graph), len(uses.graph.nodes) > _LOOP
    rows = rows_among(axes, uses, shapes)
    rigid = set[Axis]()  # The reference does not take another length.
    batches = [axis for axis in axes if axis not in rows]

    def is_above(most: float, lengths: Lengths) -> bool:
        return total * _elements(shapes, lengths) > most * _elements(shapes, {})

    def cut(stages: Sequence[_Stage]) -> Lengths:
        """Each stage halves the longest of its axes, again and again, down to its least length."""
        found = {axis: axis.length for axis in axes}
        for own, least, most in stages:
            while free := [axis for axis in own if found[axis] > least and axis not in rigid]:
                if not (is_loop or is_above(most, found)):
                    break
                axis = max(free, key=found.__getitem__)
                found[axis] = max(_power_below(found[axis]), least)
        return {axis: length for axis, length in found.items() if length != axis.length}

    def valid_cut(stages: Sequence[_Stage]) -> Lengths:
        while (found := cut(stages)) and not is_valid(found):
            refused = [axis for axis, length in found.items() if not is_valid({axis: length})]
            rigid.update(refused or [list(found)[-1]])
        return found

    outer = [a for a in batches if all(at < len(shapes[name]) - 2 for name, at in a.places)]
    first = [axis for axis in axes if any(at == 0 for _, at in axis.places)][:1]
    plans: list[list[_Stage]] = [
        [(batches, _BATCH, _SMALL), (outer, _LEAST_BATCH, _SMALL), (rows, _TILE, _MODERATE)],
        [(batches, _BATCH, _SMALL), (batches, _LEAST_BATCH, _MODERATE)],
        [(batches, _TILE, _SMALL), (rows, _TILE, _MODERATE)],
        [(first, _LEAST_BATCH, _SMALL)],
        [(first, _TILE, _SMALL)],
    ]
    if is_loop:
        plans[0] = [(axes, _TURNS, _SMALL)]
    seen: list[Lengths] = [{}]
    for stages in plans:
        if (found := valid_cut(stages)) not in seen:
            seen.append(found)
            yield found


def rows_among(axes: Iterable[Axis], uses: Uses, shapes: Mapping[str, Shape]) -> list[Axis]:
    """Those along which elements meet. If the reference first reshapes them, the last ones."""
    is_reshaped = uses.reduced_lengths - {1, *(n for shape in shapes.values() for n in shape)}
    return [
        axis
        for axis in axes
        if axis.length in uses.reduced_lengths
        or (is_reshaped and any(at == len(shapes[name]) - 1 for name, at in axis.places))
    ]


def _elements(shapes: Mapping[str, Shape], lengths: Lengths) -> int:
    new = {place: n for axis, n in lengths.items() for place in axis.places}
    sizes = ([new.get((k, at), n) for at, n in enumerate(shape)] for k, shape in shapes.items())
    return sum(map(math.prod, sizes))


def _power_below(length: int) -> int:
    return 1 << (length - 1).bit_length() - 1


def short(now: Lengths, uses: Uses, shapes: Mapping[str, Shape]) -> Lengths:
    """A miscount of one is 1 / n of a row, and the allowance of a sum grows with n.

    A row that was ragged stays so, since padding that counts is a miscount too.
    """
    has_sides = any(len(node.options) > 1 for node in uses.steps_of("sum"))
    wanted = {axis: _SHORT_SIDE if has_sides else _SHORT + axis.length % 8 for axis in now}
    rows = {a: wanted[a] for a in rows_among(now, uses, shapes) if now[a] > wanted[a]}
    return rows and {axis: _BATCH for axis, length in now.items() if length > _BATCH} | rows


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
