"""Sums of products of balls of many digits, on the CPU. kernels/filter/digits.cu is its twin.

With b = 2^28, a ball of n digits is the 32-bit integers (e, r, d_0, ..., d_(n-1)). It holds the
numbers within r b^(e - n + 1) of the sum of d_t b^(e - t). Each digit is below b in size, and r is
at most b. A weight has that form too, but is exact: a constant has a slot in place of its radius.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from verify.numerics.arrays import Indices
from verify.numerics.jit import compiled, inlined

Balls = NDArray[np.int32]
Sums = NDArray[np.int64]

BITS = 28
BASE = 1 << BITS
ZERO = -(1 << 29)  # The exponent of an exact zero. The limit on degrees keeps all others far above.
MOST_DIGITS = 64
MARGIN = 2 * MOST_DIGITS  # Integers on each side of the balls, which a vector may read and ignore.
_ROOM = 4  # Digits above a sum's largest term.
_BATCH = 64  # Of products of two digits. Under two batches, added to a digit, fit in 63 bits.
_LANES = 16
_u = np.uint64  # Numba tests any other index for a sign.


@intrinsic  # type: ignore[untyped-decorator]
def _add_lanes(
    _: Any, total: Any, at: Any, factors: Any, x: Any, start: Any, t: Any, n: Any
) -> Any:
    """total[at + k] += factors[j] x[start + t - j + k], wherever t - j + k is in range(n)."""

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> None:
        narrow, wide = (ir.VectorType(ir.IntType(bits), _LANES) for bits in (32, 64))

        def address(number: int, index: Any, kind: Any) -> Any:
            data = context.make_array(signature.args[number])(context, builder, given[number]).data
            return builder.bitcast(builder.gep(data, [index]), kind.as_pointer())

        def each(number: Any) -> Any:
            first = builder.trunc(number, narrow.element) if number.type.width > 32 else number
            vector = builder.insert_element(narrow(None), first, narrow.element(0))
            return builder.shuffle_vector(vector, vector, narrow(None))

        found = builder.load(target := address(0, given[1], wide), align=8)
        for j in range(len(factors)):
            t = builder.sub(given[5], given[5].type(j))
            digits = builder.load(address(3, builder.add(given[4], t), narrow), align=4)
            places = builder.add(each(t), narrow(list(range(_LANES))))
            is_inside = builder.icmp_unsigned("<", places, each(given[6]))
            digits = builder.sext(builder.select(is_inside, digits, narrow(None)), wide)
            factor = builder.sext(each(builder.extract_value(given[2], j)), wide)
            found = builder.add(found, builder.mul(digits, factor))
        builder.store(found, target, align=8)

    whole = types.int64
    return types.none(total, whole, factors, x, whole, whole, whole), emit


@inlined
def _add(
    total: Sums, to: int, top: int, weights: Balls, w: int, m: int, pool: Balls, x: int, n: int
) -> float:
    """Adds a weight of m digits times a ball. Returns that radius, in units of b^(top - n + 1).

    The sum starts at `to`. It is kept to one digit below that unit. What each digit of the weight
    leaves out is below b^2 / (b - 1) of those lowest digits, so under 2 units. A constant has n + 2
    digits, so its own cut costs less than a unit more.
    """
    below = top - weights[_u(w)] - pool[_u(x)]
    for at in range(0, n + 1, _LANES):
        if m == 3:
            three = weights[_u(w + 2)], weights[_u(w + 3)], weights[_u(w + 4)]
            _add_lanes(total, to + _ROOM + at, three, pool, x + 2, at - min(below, n + 1), n)
        for j in range(0 if m == 3 else m):
            digit = weights[_u(w + 2 + j)]
            if digit != 0:
                _add_lanes(
                    total, to + _ROOM + at, (digit,), pool, x + 2, at - min(below + j, n + 1), n
                )
    size = abs(weights[_u(w + 2)]) + (abs(weights[_u(w + 3)]) + 1) / BASE
    scale = 1.0 if below == 0 else 1 / BASE if below == 1 else 1 / BASE**2
    return float(size * scale * pool[_u(x + 1)] + 2 * (m + 1))


@inlined
def _carry(total: Sums, to: int, n: int) -> None:
    """Afterwards every digit is at most b / 2 in size, and the sum is the same."""
    over = 0
    for at in range(to + _ROOM + n, to - 1, -1):
        digit = total[_u(at)] + over
        over = (digit + BASE // 2) >> BITS
        total[_u(at)] = digit - (over << BITS)


@inlined
def _store(total: Sums, to: int, top: int, radius: float, pool: Balls, out: int, n: int) -> None:
    """Drops digits until the first that is not zero fits, and the radius does. That costs a unit.

    The radius is a sum of under 2^30 floats, so its roundings are within the factor here.
    """
    lead = 0
    while lead < _ROOM and total[_u(to + lead)] == 0:
        lead += 1
    radius *= 1 + 2.0**-20
    for _ in range(_ROOM - lead):
        radius /= BASE
    while radius > BASE - 2:
        lead, radius = lead - 1, radius / BASE
    is_zero = top < ZERO // 2  # Then so is every digit.
    pool[_u(out)] = ZERO if is_zero else top + _ROOM - lead
    pool[_u(out + 1)] = 0 if is_zero else int(radius) + 2
    for t in range(n):
        pool[_u(out + 2 + t)] = total[_u(to + lead + t)] if lead + t >= 0 else 0


@compiled
def add_rows(
    start: int,
    stop: int,
    matrix: tuple[Indices, Indices, Indices, Balls],
    terms: Balls,
    pool: Balls,
    numbers: tuple[int, int, int, int, int, int],
) -> None:
    """`pool` is flat: slots by rows by channels by balls, between its margins."""
    (begins, ends, indices, weights), (first, height, channels, n, source, target) = matrix, numbers
    span, ball = _ROOM + n + _LANES, n + 2
    totals = np.empty(channels * span, np.int64)
    pitch, tops, radii = channels * ball, np.empty(channels, np.int64), np.empty(channels)
    sources = MARGIN + source * height * pitch
    for row in range(first + start, first + stop):
        own = MARGIN + row * pitch
        if begins[row] == ends[row] and not len(terms):  # Half of a web graph's rows may be empty.
            for at in range(pitch):
                pool[_u(own + target * height * pitch + at)] = 0
            for at in range(0, pitch, ball):
                pool[_u(own + target * height * pitch + at)] = ZERO
            continue
        tops[:], radii[:], totals[:] = ZERO, 0.0, 0
        for entry in range(begins[row], ends[row]):
            x, exponent = sources + indices[_u(entry)] * pitch, weights[_u(5 * entry)]
            for at in range(channels):
                tops[at] = max(tops[at], exponent + pool[_u(x + at * ball)])
        for term in range(len(terms)):
            x = own + terms[term, 1] * height * pitch
            for at in range(channels):
                tops[at] = max(tops[at], terms[term, 0] + pool[_u(x + at * ball)])
        for entry in range(begins[row], ends[row]):
            x = sources + indices[_u(entry)] * pitch
            for at in range(channels):
                radii[at] += _add(
                    totals, at * span, tops[at], weights, 5 * entry, 3, pool, x + at * ball, n
                )
                if (entry - begins[row] + 1) % (_BATCH // 4) == 0:
                    _carry(totals, at * span, n)
        for at in range(channels):
            to, x = at * span, own + at * ball
            for term in range(len(terms)):
                if (term + 1) * (n + 1) > _BATCH:
                    _carry(totals, to, n)
                other = x + terms[term, 1] * height * pitch
                radii[at] += _add(totals, to, tops[at], terms[term], 0, n + 2, pool, other, n)
            _carry(totals, to, n)
            _store(totals, to, tops[at], radii[at], pool, x + target * height * pitch, n)
