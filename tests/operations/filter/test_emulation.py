import numpy as np
import pytest
import scipy.sparse

from verify.numerics.formats import FLOAT16, FLOAT32, FORMATS, Arithmetic
from verify.operations.filter.truth.emulation import Emulation


@pytest.mark.parametrize("kind", FORMATS.values())
@pytest.mark.parametrize("flush", [False, True])
def test_it_rounds_as_the_format_does(kind, flush):
    random = np.random.default_rng(0)
    ties = (2 * random.integers(2 ** min(kind.precision, 40), size=3000) + 1) * kind.unit
    values = np.append(ties, random.normal(size=3000)) * random.choice([1, -kind.tiny, 64], 6000)
    due = kind.round(values)
    due[np.abs(due) < flush * kind.tiny] = 0
    assert np.array_equal(Emulation(Arithmetic(kind, kind, flush)).stored(values), due)


@pytest.mark.parametrize("kind", [FLOAT32, FLOAT16])
def test_its_sums_are_those_of_a_serial_loop(kind):
    machine = Emulation(Arithmetic(kind, kind))
    a = np.random.default_rng(0).normal(size=(5, 200)).astype(kind.dtype)
    matrix, y = scipy.sparse.csr_array(a.astype(float)), a[:1].T.astype(float)
    for run, way in ((0, slice(None)), (1, slice(None, None, -1))):
        found = machine.plus_product(np.zeros((5, 1)), matrix, y, run)
        assert np.array_equal(found[:, 0], (a * a[0])[:, way].cumsum(1)[:, -1])
