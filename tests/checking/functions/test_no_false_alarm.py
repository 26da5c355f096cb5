"""Independent, correct kernels pass on the ring and on real matrices, probes and all."""

from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse

import verify
from tests.support import kernels
from tests.support.devices import OWN_ARRAYS
from tests.support.files import PUBLIC_MATRICES, read_matrix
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
@pytest.mark.long
def test_on_the_ring(kernel, arrays, where, storage):
    pytest.importorskip(arrays)
    certificate = verify.assert_accurate(
        on_ring(storage=storage), kernel, arrays=arrays, backend=where
    )
    assert len(certificate.function.probes.passed) == 12
    assert certificate.outputs[0].relative_allowance < {"float64": 1e-13, "float32": 1e-4}[storage]


@pytest.mark.parametrize(("kernel", "arrays", "where"), WAYS)
@pytest.mark.parametrize("storage", ["float64", "float32"])
@pytest.mark.long
def test_on_real_matrices(data, kernel, arrays, where, storage):
    pytest.importorskip(arrays)
    for name in PUBLIC_MATRICES:
        problem = on_matrix(data, name, storage=storage)
        verify.assert_accurate(
            problem, kernel, arrays=arrays, backend=where, probes=False, rows="0", budget=1
        )


@pytest.mark.parametrize("storage", ["float64", "float32"])
def test_the_direction_applied_apart(backend, storage):
    problem = on_ring(True, theta=["-1/3", 0.1], storage=storage)
    arrays = OWN_ARRAYS[backend.name]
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


@pytest.mark.parametrize("name", PUBLIC_MATRICES)
@pytest.mark.long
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


@pytest.mark.parametrize("order", ["horner", "horner-or-powers"])
def test_float16_products_that_underflow_all_along_a_hub_row(order):
    n = 4097
    a = scipy.sparse.lil_array((n, n))
    a[0, 1:], a[1:, 0] = 1 / (n - 1), 1
    x = np.full((n, 1), 1e-3, np.float16)

    def gathering(A, X, C):
        entries, (c0, c1) = A.tocoo(), C[:, 0, 0]
        total = (X * c0).astype(np.float32)
        np.add.at(
            total, entries.row, entries.data.astype(np.float16)[:, None] * (X * c1)[entries.col]
        )
        return total.astype(np.float16)

    problem = verify.Filter(a, x, ["0.15", "0.85"], arithmetic={"order": order})
    found = verify.assert_accurate(problem, gathering, backend="cpu", probes=False)
    assert found.outputs[0].error_over_allowance[0] > 0.1


def test_theta_y_that_underflows_all_along_a_row_of_the_direction():
    e, x, theta = np.zeros((201, 201)), np.full((201, 1), 2.0**-10, np.float16), 2.0**-15
    e[0, 1:], x[0] = 1, 0
    problem = verify.Filter(np.eye(201) / 2, x, [0, 1], direction=e, theta=theta)
    y = x / 2 + e @ (np.float16(theta) * x)
    found = verify.assert_accurate(problem, (y.astype(x.dtype), (e @ x).astype(x.dtype)))
    assert found.outputs[0].error_over_allowance[0] > 0.1


def test_powers_that_overflow_where_horner_does_not():
    a, c = np.roll(np.eye(12), 1, 1) * 2.0**20, [2.0 ** (-20 * k) for k in range(8)]

    def powers(A, X):
        Y = Z = X
        with np.errstate(all="ignore"):
            for coefficient in c[1:]:
                Z = A @ Z
                Y = Y + (coefficient * Z.astype(np.float64)).astype(X.dtype)
        return Y

    def verdict(size, **more):
        x = np.full((12, 2), size, np.float32)
        return verify.check(verify.Filter(a, x, c, **more), powers, backend="cpu").verdict

    assert verdict(2.0**-20) == "pass"  # On the probes' larger input it overflows.
    assert verdict(1) == "undecided"
    assert verdict(1, arithmetic={"order": "horner"}) == "fail"


def test_zeros_in_a_type_too_narrow_for_the_truth_are_no_pass():
    problem = verify.Filter(np.eye(3), np.full((3, 1), 1e-10), [1, 1], result="float16")
    assert verify.check(problem, np.zeros((3, 1), np.float16)).verdict == "undecided"
