"""Error-free transformations and double-double balls on lanes: the twin of kernels/balls.cuh.

Both files make the same roundings in the same order, so their results have the same bits.
All claims assume round to nearest and gradual underflow. Overflow leaves an infinity or a NaN.
"""

from verify.numerics.jit import inlined
from verify.numerics.lanes import Lanes, fma, magnitude, negated, splat
from verify.numerics.outward import UNIT

Pair = tuple[Lanes, Lanes]
# (high, low, radius): the numbers within radius of high + low.
Ball = tuple[Lanes, Lanes, Lanes]
# A sum of balls in progress: (high, low, noise, radius). It stands for the numbers within
# u * noise + radius of high + low, up to the roundings that `finish` pays for.
Sum = tuple[Lanes, Lanes, Lanes, Lanes]


@inlined
def two_sum(a: Lanes, b: Lanes) -> Pair:
    """(s, e) with s = fl(a + b) and s + e = a + b exactly (Knuth)."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


@inlined
def two_product(a: Lanes, b: Lanes) -> Pair:
    """(p, e) with p = fl(a b) and p + e = a b: exactly, or within ETA / 2 if e underflows."""
    product = a * b
    return product, fma(a, b, negated(product))


@inlined
def add_compensated(total: Pair, a: Lanes, a_low: Lanes, b: Lanes) -> Pair:
    """total + (a + a_low) b, with the first-order rounding errors kept in the second word."""
    product, error = two_product(a, b)
    high, carry = two_sum(total[0], product)
    return high, total[1] + (carry + fma(a_low, b, error))


@inlined
def add_product(total: Sum, exact: Lanes, ball: Ball) -> Sum:
    """total + exact * ball.

    The high words are multiplied and added without error. Three roundings remain, each at
    most u times its own result, and those results' magnitudes go into the noise.
    """
    product, error = two_product(exact, ball[0])
    high, carry = two_sum(total[0], product)
    small = fma(exact, ball[1], error)
    smaller = carry + small
    low = total[1] + smaller
    noise = total[2] + ((magnitude(small) + magnitude(smaller)) + magnitude(low))
    return high, low, noise, fma(magnitude(exact), ball[2], total[3])


@inlined
def add_rounded(total: Sum, exact: Lanes, y: Lanes, radius: Lanes) -> Sum:
    """total + exact * (y +- radius), in one word. Its one rounding goes into the noise."""
    high = fma(exact, y, total[0])
    return high, total[1], total[2] + magnitude(high), fma(magnitude(exact), radius, total[3])


@inlined
def add_bound(total: Sum, size: Lanes, y: Lanes, radius: Lanes) -> Sum:
    """total + (0 +- size) * (y +- radius)."""
    return total[0], total[1], total[2], fma(size, magnitude(y) + radius, total[3])


@inlined
def add_remainder(total: Sum, low: Lanes, rest: Lanes, ball: Ball) -> Sum:
    """total + (low +- rest) * ball: what a factor holds beyond its high word.

    low * ball.high is added with one rounding; the other products are only bounded.
    """
    new_low = fma(low, ball[0], total[1])
    spread = magnitude(ball[1]) + ball[2]
    radius = fma(rest, magnitude(ball[0]) + spread, fma(magnitude(low), spread, total[3]))
    return total[0], new_low, total[2] + magnitude(new_low), radius


@inlined
def finish(total: Sum, terms: float, shrink: float, floor: float) -> Ball:
    """The ball of a sum of `terms` products, times `shrink`, a power of two in [2^-1000, 1].

    Noise and radius are sums of non-negative numbers, none of which met more than
    3 terms + 5 roundings; the factor is larger than that needs. `floor` is at least 4 ETA: each
    term has at most six operations that can underflow, each by ETA / 2, and these lines have four.
    """
    high, low = two_sum(total[0], total[1])
    radius = fma(splat(UNIT), total[2], total[3])
    growth = splat((1 + (8 * terms + 16) * UNIT) * shrink)
    return (
        high * splat(shrink),
        low * splat(shrink),
        fma(radius, growth, splat((terms + 1) * floor)),
    )
