"""A double-double ball around every element of the whole polynomial.

See docs/error-analysis/truth.md.
"""

import functools
import math
from collections.abc import Callable

import numpy as np

from verify.backends.base import Gpu
from verify.backends.memory import Memory
from verify.numerics.arrays import DeviceArray, Floats, Indices
from verify.numerics.balls import (
    Ball,
    Sum,
    add_bound,
    add_product,
    add_remainder,
    add_rounded,
    finish,
)
from verify.numerics.jit import compiled, inlined, over_rows
from verify.numerics.kept import kept
from verify.numerics.lanes import WIDTH, Lanes, item, load, magnitude, splat, store
from verify.numerics.outward import above
from verify.operations.filter.dispatch import Program, Watch, by_steps, on_gpu
from verify.operations.filter.layout import (
    LONG_ROW,
    MOST_PLACES,
    coefficient_factor,
    groups_of,
    input_factor,
    segment_length,
    transposed,
)
from verify.operations.filter.plan.tiling import Pattern, Tiling
from verify.operations.filter.problem import Filter
from verify.operations.filter.truth.cuts import Cuts
from verify.operations.filter.truth.system import System
from verify.progress import track


def underflow_floor(scale: int) -> float:
    """What a radius gains for each term: at least 4 ETA, and normal if the scale allows."""
    return math.ldexp(1.0, min(scale // 2, 100) - 1072)


def shrinks(scales: Indices) -> list[float]:
    """What each step multiplies its result by, to bring it to the scale of the next."""
    return [math.ldexp(1.0, -step) for step in np.diff(scales, prepend=scales[0]).tolist()]


def program(problem: Filter, system: System, scales: Indices, cuts: Cuts | None = None) -> Program:
    words = np.stack(problem.polynomial.scaled_words(scales), axis=1)
    numbers = np.array([(shrink, 0.0) for shrink in shrinks(scales)])
    last, fine, _ = cuts or (len(words) - 1, len(words), 0.0)
    words[fine:, 1] = above(np.abs(words[fine:, 1]) + words[fine:, 2])
    numbers[fine : fine + 1, 1] = 1.0
    return Program(
        source="filter/enclose.cu",
        switches={"inexact": system.entries.low.size > 0},
        planes=3,
        result_planes=3,
        registers=(4, 3 if system.entries.low.size else 1),
        pattern=Pattern(system.indptr, system.indices),
        entries=system.entries,
        words=words[: last + 1],
        numbers=numbers[: last + 1],
        shape=problem.shape,
        fine=fine,
    )


def prepare_enclosure(
    problem: Filter,
    system: System,
    scales: Indices,
    memory: Memory,
    tiling: Tiling | None = None,
    cuts: Cuts | None = None,
) -> Callable[[], DeviceArray]:
    """Return a function that gives (high, low, radius) around the truth times 2**scales[0].

    `tiling` is of the pencil's pattern. It changes no bit.
    """
    balls, floor = program(problem, system, scales, cuts), underflow_floor(int(scales[0]))
    tail = cuts.tail if cuts else 0.0
    if tiling and problem.parts == 2:
        stack = functools.partial(tiling.stacked, balls.pattern)
        places = 2 * tiling.capacity * groups_of(problem.channels)
        fits = places <= MOST_PLACES and np.diff(system.indptr).max() <= LONG_ROW
        is_used = fits and isinstance(memory.backend, Gpu)
        tiling = kept(tiling.keys, "stacked", stack) if is_used else None
    return prepare_balls(balls, problem.aligned_input, floor, memory, tiling, tail=tail)


def prepare_balls(
    balls: Program,
    given: Floats,
    floor: float,
    memory: Memory,
    tiling: Tiling | None = None,
    watch: Watch | None = None,
    tail: float = 0.0,
) -> Callable[[], DeviceArray]:
    x = memory.input("X", given)
    if isinstance(memory.backend, Gpu):
        run = by_steps(balls, memory, None, watch) if watch else on_gpu(balls, tiling, memory)
        return lambda: run(x, floor, tail)

    arrays = enumerate((*balls.pattern, *balls.entries))
    indptr, *fixed = (memory.input(f"array {n}", array) for n, array in arrays)
    coefficients = list(memory.input("C", transposed(balls.words)))

    def enclose() -> DeviceArray:
        shape = (3, balls.rows, balls.shape[1])
        state, out = (memory.output(name, shape) for name in ("state", "balls"))
        for k in track(range(balls.degree, -1, -1), "Enclosing every element"):
            flags = (k == balls.degree, balls.recurrent, balls.fine is not None and k >= balls.fine)
            numbers = (*balls.numbers[k], floor, 0.0 if k else tail)
            varying = (coefficients[k], state, out, *numbers, *flags)
            over_rows(_step, indptr, 4 * shape[2], *fixed, x, *varying)
            state, out = out, state
            if watch:
                watch(k, state)
        return state

    return enclose


@inlined
def _added(rough: bool, total: Sum, exact: Lanes, y: Ball) -> Sum:
    """A rough ball has its radius in place of a low word."""
    return add_rounded(total, exact, y[0], y[1]) if rough else add_product(total, exact, y)


@inlined
def _rows(
    start: int,
    stop: int,
    indptr: Indices,
    indices: Indices,
    b_high: Floats,
    b_low: Floats,
    b_rest: Floats,
    x: Floats,
    c: Floats,
    state: Floats,
    out: Floats,
    shrink: float,
    back: float,
    floor: float,
    tail: float,
    first: bool,
    recurrent: bool,
    rough: bool,
    inexact: bool,
    channels: int,
    width: int,
) -> None:
    plane, zero = out.shape[1] * channels, splat(0.0)
    others = width + 1 if recurrent else width  # The terms of a sum beside its sparse products.
    for row in range(start, stop):
        begin = item(indptr, row)
        end = begin if first else item(indptr, row + 1)
        segment = segment_length(end - begin)
        for channel in range(0, channels, WIDTH):
            count, total = channels - channel, (zero, zero, zero, zero)
            entry, terms = begin, 0
            while entry < end:
                limit, part = min(entry + segment, end), (zero, zero, zero, zero)
                length = limit - entry
                while entry < limit:
                    source = item(indices, entry) * channels + channel
                    y = (
                        load(state, source, count),
                        load(state, plane + source, count),
                        zero if recurrent or rough else load(state, 2 * plane + source, count),
                    )
                    part = _added(rough, part, splat(item(b_high, entry)), y)
                    if inexact:
                        low, rest = splat(item(b_low, entry)), splat(item(b_rest, entry))
                        if rough:
                            part = add_bound(part, magnitude(low) + rest, y[0], y[1])
                        else:
                            part = add_remainder(part, low, rest, y)
                    entry += 1
                if end - begin > LONG_ROW:
                    ball = finish(part, float(length + others), 1.0, floor)
                    ball = (ball[0], ball[2], zero) if rough else ball
                    part, length = _added(rough, total, splat(1.0), ball), 1
                total, terms = part, terms + length
            for j in range(width if row < len(x) else 0):
                coefficient = (
                    coefficient_factor(c, 0, channel, j, width, channels),
                    coefficient_factor(c, 1, channel, j, width, channels),
                    coefficient_factor(c, 2, channel, j, width, channels),
                )
                total = _added(rough, total, input_factor(x, row, channel, j, width), coefficient)
            target = row * channels + channel
            if recurrent and back:
                older = (load(out, target, count), load(out, plane + target, count), zero)
                total = add_product(total, splat(back), older)
            total = total[0], total[1], total[2], total[3] + splat(tail)
            high, low, radius = finish(total, float(terms + others), shrink, floor)
            if rough:
                low = zero if back else radius
            store(out, target, count, high)
            store(out, plane + target, count, low)
            store(out, 2 * plane + target, count, radius)


@compiled
def _step(
    start: int,
    stop: int,
    indptr: Indices,
    indices: Indices,
    b_high: Floats,
    b_low: Floats,
    b_rest: Floats,
    x: Floats,
    c: Floats,
    state: Floats,
    out: Floats,
    shrink: float,
    back: float,
    floor: float,
    tail: float,
    first: bool,
    recurrent: bool,
    rough: bool,
) -> None:
    """Y <- B Y + X C^T on balls: the twin of kernels/filter/enclose.cu."""
    given = (start, stop, indptr, indices, b_high, b_low, b_rest, x, c, state, out, shrink, back)
    channels, width, inexact = out.shape[2], c.shape[1], len(b_low) > 0
    # With constants in their place, the compiler drops every test from the innermost loops.
    is_plain = channels == width == WIDTH and not (inexact or recurrent)
    if is_plain and rough:
        _rows(*given, floor, tail, first, False, True, False, WIDTH, WIDTH)
    elif is_plain:
        _rows(*given, floor, tail, first, False, False, False, WIDTH, WIDTH)
    else:
        _rows(*given, floor, tail, first, recurrent, rough, inexact, channels, width)
