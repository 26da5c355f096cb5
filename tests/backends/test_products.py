import numpy as np
import pytest
import scipy.sparse

from verify.backends import products


@pytest.mark.parametrize("threads", [2, 7])
@pytest.mark.parametrize("filled", [slice(None), slice(3, 4), slice(0, 5)])
def test_threads_change_no_bit(monkeypatch, threads, filled):
    monkeypatch.setattr(products, "THREADS", threads)
    monkeypatch.setattr(products, "_MIN_ENTRIES", 0)
    monkeypatch.setattr(products, "_MIN_PER_ROW", 0)
    random, dense = np.random.default_rng(0), np.zeros((30, 30))
    dense[filled] = random.normal(size=dense[filled].shape)
    matrix, y = scipy.sparse.csr_array(dense), random.normal(size=(3, 30)).T
    assert np.array_equal(products.threaded(matrix)(y), matrix @ y)
