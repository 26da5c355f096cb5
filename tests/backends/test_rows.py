"""Running sums on either device."""

import numpy as np
import pytest

from verify.backends.rows import running_sums, serial_drift
from verify.numerics.arrays import host
from verify.numerics.formats import FLOAT16, FLOAT32, FLOAT64

SHAPES = [(1, 1), (3, 700), (16, 1), (17, 31), (40, 129), (131, 1000)]


@pytest.mark.parametrize("shape", [*SHAPES, (4, 5, 77)])
def test_running_sums_of_integers_are_exact(backend, shape):
    x = np.random.default_rng(0).integers(-99, 99, shape).astype(float)
    x.flat[x.size // 2] = np.inf
    for axis in range(x.ndim):
        assert (host(running_sums(backend.upload(x), axis)) == x.cumsum(axis)).all()
    assert (host(running_sums(backend.upload(x.T).T, x.ndim - 1)) == x.cumsum(-1)).all()


@pytest.mark.parametrize("kind", [FLOAT16, FLOAT32, FLOAT64])
@pytest.mark.parametrize("shape", SHAPES)
def test_the_drift_is_that_of_a_serial_loop(backend, shape, kind):
    x = np.random.default_rng(0).normal(size=shape)
    total, sums, most = np.rint(x.cumsum(1) * 2**30) / 2**30, np.zeros(len(x), kind.dtype), 0
    total[0, -1] = np.nan
    found = host(serial_drift(backend.upload(x), backend.upload(total), kind))
    for column in range(shape[1]):
        sums = sums + x[:, column].astype(kind.dtype)
        most = np.fmax(most, np.abs(sums - total[:, column]))
        assert (found[:, column] == most).all()
