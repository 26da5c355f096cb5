"""Independent, correct kernels pass on the ring and on real matrices, probes and all."""

from fractions import Fraction

import numpy as np
import pytest

import verify
from tests.support import kernels
from tests.support.files import read_matrix
from tests.test_public_matrices import NAMES
from verify.operations.filter.ring import ring

gpu = pytest.mark.gpu
WAYS = [
    (kernels.horner, "numpy", "cpu"),
    (kernels.ascending, "numpy", "cpu"),
    (kernels.dense, "numpy", "cpu"),
    (kernels.scattering, "numpy", "cpu"),
    (kernels.horner, "torch", "cpu"),
    pytest.param(kernels.horner, "cupy", "cuda", marks=gpu),
    pytest.param(kernels.ascending, "torch", "cuda", marks=gpu),
]


def on_ring(sloped=False, **more):
    a, x, polynomial, e = ring(1000, 4, sloped)
    return verify.Filter(a, x, polynomial.matrices(), direction=e, truncation="1e-16", **more)


def on_matrix(data, name, sloped=False, **more):
    """Scaled by a power of two to a norm near 1, so that float32 holds its powers."""
    a, random = read_matrix(data / "matrices" / f"{name}.mtx"), np.random.default_rng(0)
    a = a * 2.0 ** -np.ceil(np.log2(abs(a).sum(axis=1).max()))
    c = random.normal(size=(9, 3, 3)) / 3 ** np.arange(9)[:, None, None]
    direction = a.T if sloped else None
    return verify.Filter(a, random.normal(size=(a.shape[0], 3)), c, direction=direction, **more)


@pytest.mark.parametrize(("kernel", "arrays", "where"), WAYS)
@pytest.mark.parametrize("storage", ["float64", "float32"])
def test_on_the_ring(kernel, arrays, where, storage):
    pytest.importorskip(arrays)
    certificate = verify.assert_accurate(
        on_ring(storage=storage), kernel, arrays=arrays, backend=where
    )
    assert len(certificate.function.probes.passed) == 12
    assert certificate.outputs[0].relative_allowance < {"float64": 1e-13, "float32": 1e-4}[storage]


@pytest.mark.parametrize(("kernel", "arrays", "where"), WAYS)
@pytest.mark.parametrize("storage", ["float64", "float32"])
def test_on_real_matrices(data, kernel, arrays, where, storage):
    pytest.importorskip(arrays)
    for name in NAMES.split():
        problem = on_matrix(data, name, storage=storage)
        verify.assert_accurate(
            problem, kernel, arrays=arrays, backend=where, probes=False, rows="0", budget=1
        )


@pytest.mark.parametrize("storage", ["float64", "float32"])
def test_the_direction_applied_apart(backend, storage):
    problem = on_ring(True, theta=["-1/3", 0.1], storage=storage)
    arrays = {"cpu": "numpy", "cuda": "cupy"}[backend.name]
    certificate = verify.assert_accurate(
        problem, kernels.apart, backend=backend.name, arrays=arrays
    )
    assert len(certificate.function.probes.passed) == 12


@pytest.mark.parametrize("storage", ["float16", "bfloat16"])
@pytest.mark.parametrize("order", ["horner", "horner-or-powers"])
def test_a_16_bit_state(storage, order):
    problem = on_ring(storage=storage, arithmetic={"order": order})
    certificate = verify.assert_accurate(problem, kernels.narrow_state)
    assert certificate.outputs[0].dtype == storage
    assert sum("exact" in name for name in certificate.function.probes.passed) >= 5


@pytest.mark.gpu
@pytest.mark.parametrize("storage", ["float16", "bfloat16"])
def test_16_bit_tensors_on_a_gpu(storage):
    torch = pytest.importorskip("torch")

    def kernel(A, X, C):
        assert A.dtype == X.dtype == getattr(torch, storage) and X.is_cuda
        A, Y = A.to_dense().float(), 0 * X
        for c in C.flip(0).float():
            Y = (A @ Y.float() + X.float() @ c.T).to(X.dtype)
        return Y

    verify.assert_accurate(on_ring(storage=storage), kernel, arrays="torch", backend="cuda")


@pytest.mark.parametrize("name", NAMES.split())
def test_the_other_ways_on_real_matrices(data, name):
    options = {"probes": False, "rows": "0", "budget": 1}
    verify.assert_accurate(on_matrix(data, name, True, theta="1/3"), kernels.apart, **options)
    verify.assert_accurate(
        on_matrix(data, name, storage="float16"), kernels.narrow_state, **options
    )


@pytest.mark.parametrize("storage", ["float64", "float32"])
def test_stages_in_turn(storage):
    a, x, polynomial, _ = ring(1000, 4, False)
    stages = [polynomial.matrices()[:4], ["1", "-1/3"], polynomial.matrices()[:3]]

    def in_turn(A, X):
        for stage in stages:
            terms = [c if np.ndim(c) else Fraction(c) * np.eye(4) for c in stage]
            X = kernels.horner(A, X, np.array(terms, dtype=float).astype(X.dtype))
        return X

    certificate = verify.assert_accurate(
        verify.Filter(a, x, stages=stages, storage=storage), in_turn
    )
    assert len(certificate.function.probes.passed) == 5


def test_built_in_coefficients_cut_at_the_planned_degree():
    c = np.array(ring(1000, 4, False).polynomial.matrices()[:16], dtype=float)
    certificate = verify.assert_accurate(on_ring(), lambda A, X: kernels.horner(A, X, c))
    assert (certificate.plan.degree, len(certificate.function.probes.passed)) == (15, 5)
