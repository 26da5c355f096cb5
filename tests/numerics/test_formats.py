from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

from verify.numerics.formats import (
    BFLOAT16,
    FLOAT8_E4M3FN,
    FLOAT8_E5M2,
    FLOAT16,
    FLOAT32,
    FORMATS,
    TF32,
    Arithmetic,
)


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


@pytest.mark.parametrize("kind", [FLOAT8_E4M3FN, FLOAT8_E5M2])
def test_fp8_agrees_with_ml_dtypes_at_and_between_every_code(kind):
    with np.errstate(invalid="ignore"):
        codes = np.arange(256, dtype=np.uint8).view(kind.dtype).astype(float)
    grid = np.unique(codes[np.isfinite(codes)])
    assert (grid[-1], grid[grid > 0][0], np.isinf(codes).any()) == (
        kind.largest,
        kind.eta,
        kind.has_infinity,
    )
    between = grid[:-1, None] + np.diff(grid)[:, None] * [0.25, 0.5, 0.75]
    values = np.r_[grid, between.ravel(), kind.largest * np.linspace(1, 1.25, 57), -np.inf]
    values = values.astype("f4").astype(float)  # Which is how ml_dtypes takes them.
    due = values.astype("f4").astype(kind.dtype).astype(float)
    np.testing.assert_array_equal(kind.round(values), due)
    assert kind.holds(grid) and not kind.holds(np.array([2 * kind.largest]))
    assert kind.holds(np.array([np.inf])) == kind.has_infinity
    assert FLOAT16.contains(kind) and not kind.contains(FLOAT16)


def test_tf32_is_float32_without_its_last_13_bits():
    bits = np.random.default_rng(0).integers(0, 0x7F000000, 5000, dtype=np.uint32)
    bits[:100] = bits[:100] >> 13 << 13 | 0x1000  # Ties.
    due = (bits + 0xFFF + (bits >> 13 & 1)) >> 13 << 13
    np.testing.assert_array_equal(
        TF32.store(bits.view("f4").astype(float)), due.view("f4"), strict=True
    )
    assert TF32.contains(FLOAT16) and not FLOAT16.contains(TF32)
