"""Filters of some thousand rows, whose patterns reach each corner of the schedules."""

import functools
from fractions import Fraction

import numpy as np
import scipy.sparse

from tests.support.problems import thetas
from verify.io.entries import assemble
from verify.operations.filter.families import generate
from verify.operations.filter.polynomial import Polynomial
from verify.operations.filter.problem import Filter

SIZE = 2503


def _family(name):
    return lambda random: generate(name, SIZE, 1, False, 0).operator


def _shuffled(random):
    order = random.permutation(SIZE)
    return _family("grid")(random)[order][:, order]


def _band(random, reach, share):
    offsets = range(-reach, reach + 1)
    bands = [random.normal(size=SIZE) * (random.random(SIZE) < share) for _ in offsets]
    return scipy.sparse.dia_array((np.array(bands) / len(bands), offsets), (SIZE, SIZE))


def _hubs(random):
    """Rows on each side of every length at which the order of a sum changes."""
    a = scipy.sparse.lil_array(_band(random, 1, 0.7))
    for row, length in enumerate([63, 64, 65, 96, 97, 1023, 1024, 1025, SIZE]):
        a[100 * row] = 0
        a[100 * row, :length] = random.normal(size=length) / length
    return a


def _uneven(random):
    a = scipy.sparse.lil_array((SIZE, SIZE))
    for row in range(0, SIZE, 16):
        a[row, random.choice(SIZE, 50, replace=False)] = random.normal(size=50) / 9
    return a


PATTERNS = {
    "ring": _family("ring"),
    "grid": _family("grid"),
    "shuffled grid": _shuffled,
    "ragged band": lambda random: _band(random, 2, 0.4),
    "wide band": lambda random: _band(random, 9, 0.9),
    "random": _family("random"),
    "uneven": _uneven,
    "hubs": _hubs,
}
TILED = list(PATTERNS)[:5]


@functools.lru_cache(4)
def patterned(name, channels=4, sloped=False, scalar=False, degree=19):
    random = np.random.default_rng(channels)
    a = scipy.sparse.coo_array(PATTERNS[name](random))
    a, width = assemble(SIZE, a.row, a.col, a.data), 1 if scalar else channels
    draws = random.integers(1, 4, (degree + 1, width, width)).astype(object)
    terms = Polynomial.of([c * Fraction((-1) ** k, 7 * 11**k) for k, c in enumerate(draws)])
    rows = np.arange(0, SIZE, 2)
    e = assemble(SIZE, rows, rows, random.normal(size=len(rows)) / 9)
    more = {"direction": e, "thetas": thetas("1/3", "0")} if sloped else {}
    return Filter(a, random.normal(size=(SIZE, channels)), (terms,), **more)
