"""Cone tiles on the CPU: a tile is gathered into the cache, and `horner_step` runs there."""

import numpy as np

from verify.numerics.arrays import Floats, Indices
from verify.numerics.jit import compiled, inlined
from verify.numerics.lanes import WIDTH, load, store
from verify.operations.filter.kernels.step import horner_step


@inlined
def _copy_row(source: Floats, row: int, target: Floats, to: int, channels: int) -> None:
    for channel in range(0, channels, WIDTH):
        count = channels - channel
        store(target, to * channels + channel, count, load(source, row * channels + channel, count))


@compiled
def horner_pass(
    start: int,
    stop: int,
    heads: Indices,
    shapes: Indices,
    sources: Indices,
    a: Floats,
    e: Floats,
    theta_high: float,
    theta_low: float,
    x: Floats,
    c: Floats,
    numbers: Floats,
    state: Floats,
    out: Floats,
    first: bool,
    sloped: bool,
    on_value: bool,
    on_slope: bool,
) -> None:
    """The steps of c[-1] down to c[0], on some tiles. kernels/filter/tiles.cuh has the tables.

    Clenshaw's steps have twice the planes in `state` and `out`: the older state follows.
    """
    (rows, channels), (_, longest, capacity) = x.shape, sources.shape
    planes = 2 if sloped else 1
    indptr, indices = np.zeros(capacity + 1, np.int32), np.empty(capacity * longest, np.int32)
    own_a, own_e = np.empty(len(indices)), np.empty(len(indices) * (planes - 1))
    own_x, ends = np.empty((capacity, channels)), np.empty(256, np.int64)
    old, new = np.empty((planes, capacity, channels)), np.empty((planes, capacity, channels))
    for n in range(start, stop):
        ends[:], filled = 0, 0
        for place in range(capacity):
            row, entry = heads[n, place, 0], heads[n, place, 1]
            if row < 0:
                break
            for slot in range(shapes[n, place] & 255):
                indices[filled], own_a[filled] = sources[n, slot, place], a[entry + slot]
                if planes == 2:
                    own_e[filled] = e[entry + slot]
                filled += 1
            indptr[place + 1], ends[shapes[n, place] >> 8] = filled, place + 1
            _copy_row(x, row, own_x, place, channels)
            for plane in range(0 if first else len(state)):
                to = plane % planes * capacity + place
                _copy_row(state, plane * rows + row, old if plane < planes else new, to, channels)
        for level in range(1, len(c)):
            ends[level] = max(ends[level], ends[level - 1])

        for k in range(len(c) - 1, -1, -1):
            entries = (indptr, indices, own_a, own_e, theta_high, theta_low)
            arrays = (own_x, c[k], old, new, numbers[k, 0], numbers[k, 1])
            is_first = first and k == len(c) - 1
            horner_step(0, ends[k], *entries, *arrays, is_first, on_value, on_slope)
            old, new = new, old
        for plane in range(len(out)):
            held = old if plane < planes else new
            for place in range(ends[0]):
                row = plane * rows + heads[n, place, 0]
                _copy_row(held, plane % planes * capacity + place, out, row, channels)
