"""The replay's own arithmetic, against the definitions and Arb."""

import decimal
import random
from decimal import Decimal
from fractions import Fraction

import flint
import numpy as np
import pytest

from verify.replay.formats import FORMATS
from verify.replay.intervals import Interval, exact_sum, exponent_of
from verify.replay.softmax.decay import ROW_CONTEXT, decay


def fractions(count):
    draw = random.Random(1)
    bottoms = [1, 3, 2**60, 2**1100, 10**44]
    return [
        Fraction(draw.getrandbits(draw.randrange(200)), draw.choice(bottoms)) for _ in range(count)
    ]


def test_decay_is_within_its_bound_of_arb():
    draw = random.Random(2)
    with decimal.localcontext(ROW_CONTEXT), flint.ctx.workprec(400):
        ticks = [Decimal(n) / 4096 for n in (1, 2, 4095, 4096, 4097, 10**4, 1100 * 4096)]
        distances = [Decimal(0), Decimal("1e-700"), *ticks]
        distances += [near for tick in ticks for near in (tick.next_minus(), tick.next_plus())]
        distances += [
            Decimal(draw.randrange(10**44)).scaleb(-44) * reach
            for reach in (Decimal("1e-4"), 1, 30, 1100)
            for _ in range(500)
        ]
        for distance in distances:
            ratio = flint.arb(str(decay(distance))) * flint.arb(str(distance)).exp()
            assert abs(ratio - 1) < flint.arb("1e-42"), distance
        assert decay(Decimal(0)) == 1


def test_a_sum_is_exact():
    numbers = [number * (-1) ** at for at, number in enumerate(fractions(300))]
    assert exact_sum(numbers) == sum(numbers) and exact_sum([]) == 0


def test_an_exponent_is_the_floor_of_the_logarithm():
    powers = [Fraction(2) ** n for n in (-1100, -1, 0, 1, 90)]
    edges = [power * (1 + Fraction(step, 3**80)) for power in powers for step in (-1, 0, 1)]
    for size in filter(None, fractions(300) + edges):
        assert 1 <= size / Fraction(2) ** exponent_of(size) < 2


@pytest.mark.parametrize("relative", [Fraction(0), Fraction(1, 2**26), Fraction(3, 2)])
@pytest.mark.parametrize("absolute", [Fraction(0), Fraction(1, 7)])
def test_padding_is_exact(relative, absolute):
    for low in fractions(50):
        due = max(low * (1 - relative) - absolute, 0), (low + 1) * (1 + relative) + absolute
        assert Interval(low, low + 1).padded(relative, absolute) == due


@pytest.mark.parametrize("name", ["float16", "float32", "float64"])
def test_a_grid_is_numpys(name):
    kind, limits = FORMATS[name], np.finfo(name)
    tiny, largest = limits.smallest_normal, Fraction(float(limits.max))
    for number in np.array([0, limits.smallest_subnormal, tiny / 2, tiny, 2 * tiny, 1, 3], name):
        size, ulp = Fraction(float(number)), Fraction(float(np.spacing(number)))
        assert kind.ulp(size) == ulp
        assert kind.miss(size) == 0 and kind.miss(-size - ulp / 3) == ulp / 3
    assert kind.miss(largest) == 0 and kind.miss(3 * largest) == 2 * largest
