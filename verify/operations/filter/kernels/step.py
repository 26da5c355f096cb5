"""Horner's rule on the CPU: the twin of kernels/filter/horner.cu, rounding for rounding."""

import numpy as np

from verify.numerics.arrays import Floats, Indices
from verify.numerics.balls import Pair, add_compensated
from verify.numerics.jit import compiled, inlined
from verify.numerics.lanes import WIDTH, Lanes, fma, item, load, splat, store
from verify.operations.filter.layout import (
    LONG_ROW,
    coefficient_factor,
    input_factor,
    segment_length,
)


@inlined
def _accumulate(compensate: bool, total: Pair, a: Lanes, a_low: Lanes, b: Lanes) -> Pair:
    return add_compensated(total, a, a_low, b) if compensate else (fma(a, b, total[0]), splat(0.0))


@inlined
def _round_once(compensate: bool, total: Pair) -> Lanes:
    return total[0] + total[1] if compensate else total[0]


@inlined
def _rows(
    start: int,
    stop: int,
    indptr: Indices,
    indices: Indices,
    a: Floats,
    e: Floats,
    theta_high: float,
    theta_low: float,
    x: Floats,
    c: Floats,
    state: Floats,
    out: Floats,
    scale: float,
    back: float,
    first: bool,
    on_value: bool,
    on_slope: bool,
    has_derivative: bool,
    channels: int,
    width: int,
) -> None:
    below, zero = len(x) * channels, splat(0.0)
    theta, one = (splat(theta_high), splat(theta_low)), splat(1.0)
    for row in range(start, stop):
        begin = item(indptr, row)
        end = begin if first else item(indptr, row + 1)
        segment = segment_length(end - begin)
        for channel in range(0, channels, WIDTH):
            count, value, slope = channels - channel, (zero, zero), (zero, zero)
            entry = begin
            while entry < end:
                limit, on_y, on_dy = min(entry + segment, end), (zero, zero), (zero, zero)
                while entry < limit:
                    source = item(indices, entry) * channels + channel
                    y, w = load(state, source, count), (splat(item(a, entry)), zero)
                    if has_derivative:
                        along, dy = splat(item(e, entry)), load(state, below + source, count)
                        v = _accumulate(on_slope, w, theta[0], theta[1], along)
                        w = _accumulate(on_value, w, theta[0], theta[1], along)
                        on_dy = _accumulate(on_slope, on_dy, v[0], v[1], dy)
                        on_dy = _accumulate(on_slope, on_dy, along, zero, y)
                    on_y, entry = _accumulate(on_value, on_y, w[0], w[1], y), entry + 1
                if end - begin > LONG_ROW:
                    on_y = _accumulate(on_value, value, one, zero, _round_once(on_value, on_y))
                    on_dy = _accumulate(on_slope, slope, one, zero, _round_once(on_slope, on_dy))
                value, slope = on_y, on_dy
            for j in range(width):
                high = coefficient_factor(c, 0, channel, j, width, channels)
                low = (
                    coefficient_factor(c, 1, channel, j, width, channels)
                    if on_value and len(c) == 2
                    else zero
                )
                factor = input_factor(x, row, channel, j, width)
                value = _accumulate(on_value, value, high, low, factor)
            target = row * channels + channel
            if back:
                value = _accumulate(on_value, value, splat(back), zero, load(out, target, count))
            store(out, target, count, _round_once(on_value, value) * splat(scale))
            if has_derivative:
                if back:
                    older = load(out, below + target, count)
                    slope = _accumulate(on_slope, slope, splat(back), zero, older)
                store(out, below + target, count, _round_once(on_slope, slope) * splat(scale))


@compiled
def horner_step(
    start: int,
    stop: int,
    indptr: Indices,
    indices: Indices,
    a: Floats,
    e: Floats,
    theta_high: float,
    theta_low: float,
    x: Floats,
    c: Floats,
    state: Floats,
    out: Floats,
    scale: float,
    back: float,
    first: bool,
    on_value: bool,
    on_slope: bool,
) -> None:
    """Y <- (A + theta E) Y + X C^T, and dY <- (A + theta E) dY + E Y if the state holds both.

    `c` holds one word, or two. `on_value` and `on_slope` say which sums are compensated. Clenshaw's
    step also adds `back` times what `out` holds, and multiplies by `scale`.
    """
    given = (start, stop, indptr, indices, a, e, theta_high, theta_low, x, c, state, out)
    has_derivative, channels, width = len(out) == 2, out.shape[2], c.shape[1]
    is_plain = channels == WIDTH and not (has_derivative or on_value)
    # With constants in their place, the compiler drops every test from the innermost loops.
    if is_plain and width == WIDTH and scale == 1 and not back:
        _rows(*given, 1.0, 0.0, first, False, False, False, WIDTH, WIDTH)
    elif is_plain and width == 1:
        _rows(*given, scale, back, first, False, False, False, WIDTH, 1)
    else:
        _rows(*given, scale, back, first, on_value, on_slope, has_derivative, channels, width)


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
    has_derivative: bool,
    on_value: bool,
    on_slope: bool,
) -> None:
    """Run the steps of c[-1] down to c[0] on some tiles, each first gathered into the cache.

    kernels/filter/tiles.cuh describes the tables.

    Clenshaw's steps have twice the planes in `state` and `out`: the older state follows.
    """
    (rows, channels), (_, longest, capacity) = x.shape, sources.shape
    planes = 2 if has_derivative else 1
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
