from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

from verify.numerics.formats import BFLOAT16, FLOAT16, FLOAT32, FORMATS, Arithmetic


@pytest.mark.parametrize("kind", FORMATS.values())
def test_the_constants_are_those_of_the_type(kind):
    info = ml_dtypes.finfo(kind.dtype)
    expected = (info.eps / 2, info.smallest_normal, info.smallest_subnormal, info.max)
    assert (kind.unit, kind.tiny, kind.eta, kind.largest) == tuple(map(float, expected))


@pytest.mark.parametrize("kind", [FLOAT16, BFLOAT16])
def test_rounding_at_and_beside_every_midpoint(kind):
    count = int(np.array(kind.largest, kind.dtype).view(np.uint16)) + 1
    grid = np.arange(count + 1, dtype=np.uint16).view(kind.dtype).astype(float)
    middle = (grid[:-1] + np.minimum(grid[1:], 2.0 ** (kind.top_exponent + 1))) / 2
    even = np.where(np.arange(count) % 2, grid[1:], grid[:-1])
    assert np.array_equal(kind.round(np.nextafter(middle, 0)), grid[:-1])
    assert np.array_equal(kind.round(-np.nextafter(middle, np.inf)), -grid[1:])
    assert np.array_equal(kind.store(middle).astype(float), even)


@pytest.mark.parametrize("sums", [0, 3, 5000])
def test_gamma_holds_where_n_u_passes_1(sums):
    exact = (1 + Fraction(1, 2**24)) ** sums * (1 + Fraction(1, 2**8)) ** 300 - 1
    assert exact <= Arithmetic(BFLOAT16, FLOAT32).gamma(sums, 300) <= exact * Fraction(1 + 2**-50)
