import itertools
from fractions import Fraction

import numba
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from verify.numerics.balls import add_product, add_remainder, finish
from verify.numerics.lanes import splat, store
from verify.numerics.outward import ETA


@numba.njit
def dot(terms):
    total = (splat(0.0), splat(0.0), splat(0.0), splat(0.0))
    for t in terms:
        ball = (splat(t[3]), splat(t[4]), splat(t[5]))
        total = add_remainder(add_product(total, splat(t[0]), ball), splat(t[1]), splat(t[2]), ball)
    out, result = np.empty(3), finish(total, float(len(terms)), 1.0, 4 * ETA)
    for word in range(3):
        store(out, word, 1, result[word])
    return out


@st.composite
def balls(draw):
    high = draw(st.floats(-2, 2)) * 2.0 ** draw(st.sampled_from([0, -30, -500, -540, -1050, 400]))
    low, radius = draw(st.floats(-1, 1)), draw(st.sampled_from([0, 2.0**-100, 0.5]))
    return high, high * low * 2.0**-53, abs(high) * radius


def ends(high, low, radius):
    return [Fraction(high) + Fraction(low) + sign * Fraction(radius) for sign in (-1, 1)]


@given(st.lists(st.tuples(balls(), balls()), min_size=1, max_size=8))
def test_a_dot_product_holds_every_choice_from_its_balls_and_little_more(pairs):
    corners = [[x * y for x, y in itertools.product(ends(*a), ends(*b))] for a, b in pairs]
    least, most = sum(map(min, corners)), sum(map(max, corners))
    size = sum(max(map(abs, products)) for products in corners)
    low, high = ends(*dot(np.array([[*a, *b] for a, b in pairs])))
    assert low <= least <= most <= high
    assert high - low <= Fraction(3, 2) * (most - least) + size / 2**98 + 200 * Fraction(ETA)
