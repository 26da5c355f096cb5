"""A double-double ball around every element of the whole polynomial. See docs/truth.md."""

import math
from collections.abc import Callable

import numpy as np

from verify.arithmetic.balls import add_product, add_remainder, finish
from verify.arithmetic.lanes import WIDTH, item, load, splat, store
from verify.arrays import Floats, Indices, Resident
from verify.backends.base import Gpu
from verify.backends.jit import compiled, over_rows
from verify.backends.memory import Memory
from verify.operations.filter.layout import coefficient_factor, gpu_step, input_factor, transposed
from verify.operations.filter.problem import Filter
from verify.operations.filter.truth.system import System
from verify.progress import track


def underflow_floor(scale: int) -> float:
    """What a radius gains for each term: at least 4 ETA, and normal where the scale has room."""
    return math.ldexp(1.0, min(scale // 2, 100) - 1072)


def shrinks(scales: Indices) -> list[float]:
    """What each step multiplies its result by, to bring it to the scale of the next."""
    return [math.ldexp(1.0, -step) for step in np.diff(scales, prepend=scales[0]).tolist()]


def prepare_enclosure(
    problem: Filter, system: System, scales: Indices, memory: Memory
) -> Callable[[], Resident]:
    """The result's calls give planes (high, low, radius) around the truth times 2**scales[0]."""
    backend, polynomial = memory.backend, problem.polynomial
    rows, channels = problem.parts * problem.rows, problem.channels
    factors = [(shrink, underflow_floor(int(scales[0]))) for shrink in shrinks(scales)]
    arrays = (system.indptr, system.indices, *system.entries, problem.input)
    fixed = [memory.input(f"array {n}", array) for n, array in enumerate(arrays)]
    words = transposed(np.stack(polynomial.scaled_words(scales), axis=1))
    coefficients = list(memory.input("C", words))

    if isinstance(backend, Gpu):
        inexact = system.entries.low.size > 0
        launch = gpu_step(backend, "enclose", channels, polynomial.width, inexact=inexact)

        def step(k: int, state: Resident, out: Resident) -> None:
            flags = (int(k == polynomial.degree), k % 2)
            launch(
                rows, *fixed, coefficients[k], state, out, *factors[k], rows, problem.rows, *flags
            )

    else:

        def step(k: int, state: Resident, out: Resident) -> None:
            varying = (coefficients[k], state, out, *factors[k], k == polynomial.degree)
            over_rows(_step, fixed[0], 4 * channels, *fixed[1:], *varying)

    def enclose() -> Resident:
        state, out = (memory.output(name, (3, rows, channels)) for name in ("state", "balls"))
        for k in track(range(polynomial.degree, -1, -1), "Enclosing every element"):
            step(k, state, out)
            state, out = out, state
        return state

    return enclose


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
    floor: float,
    first: bool,
) -> None:
    """Y <- B Y + X C^T on balls: the twin of kernels/filter/enclose.cu."""
    channels, width, inexact = x.shape[1], c.shape[1], len(b_low) > 0
    plane, zero = out.shape[1] * channels, splat(0.0)
    for row in range(start, stop):
        begin = item(indptr, row)
        end = begin if first else item(indptr, row + 1)
        for channel in range(0, channels, WIDTH):
            count, total = channels - channel, (zero, zero, zero, zero)
            for entry in range(begin, end):
                source = item(indices, entry) * channels + channel
                y = (
                    load(state, source, count),
                    load(state, plane + source, count),
                    load(state, 2 * plane + source, count),
                )
                total = add_product(total, splat(item(b_high, entry)), y)
                if inexact:
                    total = add_remainder(
                        total, splat(item(b_low, entry)), splat(item(b_rest, entry)), y
                    )
            for j in range(width if row < len(x) else 0):
                coefficient = (
                    coefficient_factor(c, 0, channel, j, width),
                    coefficient_factor(c, 1, channel, j, width),
                    coefficient_factor(c, 2, channel, j, width),
                )
                total = add_product(total, input_factor(x, row, channel, j, width), coefficient)
            high, low, radius = finish(total, float(end - begin + width), shrink, floor)
            target = row * channels + channel
            store(out, target, count, high)
            store(out, plane + target, count, low)
            store(out, 2 * plane + target, count, radius)
