"""`verify.prepare`."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import verify
from verify.backends.libraries import jax_with_64_bits
from verify.numerics.arrays import host
from verify.operations.filter.candidates import OURS
from verify.operations.filter.ring import ring

A, X, POLYNOMIAL, E = ring(700, 4, True)
C = POLYNOMIAL.matrices()[:20]


def problem(x=X, **more):
    return verify.Filter(A, x, C, truncation="1e-16", **more)


@pytest.mark.parametrize("kernel", OURS)
def test_it_serves_other_inputs_and_its_results_are_owned(backend, kernel):
    apply = verify.prepare(problem(), kernel, backend=backend.name)
    inputs = [X, X[::-1] * 1e200, np.eye(700, 4), 0 * X]
    results = [apply(backend.upload(x)) for x in inputs]
    for x, y in zip(inputs, results, strict=True):
        assert type(y) is backend.xp.ndarray
        found = verify.assert_accurate(problem(x), y, backend=backend.name, budget=1)
        assert kernel != "correctly-rounded" or found.outputs[0].max_ulp[0] <= 0.5


def test_derivatives_come_in_the_order_of_a_certificate(backend):
    sloped = problem(direction=E, theta=["0", "1/3"])
    outputs = verify.prepare(sloped, backend=backend.name)(backend.upload(X))
    assert len(outputs) == 4 and verify.check(sloped, outputs, budget=1).verdict == "pass"


def test_any_layout_and_any_thread_give_the_same_bits(backend):
    apply, x = verify.prepare(problem(), backend=backend.name), backend.upload(X)
    shifted = backend.xp.concatenate([x[0, :1], x.ravel()])[1:].reshape(x.shape)
    layouts = [x, backend.xp.asfortranarray(x), shifted, x.repeat(2, axis=0)[::2]]
    with ThreadPoolExecutor(4) as pool:
        assert len({host(y).tobytes() for y in pool.map(apply, layouts * 5)}) == 1
    assert (host(x) == X).all()


def test_a_vector_gives_a_vector(backend):
    apply = verify.prepare(verify.Filter(A, X[:, 0], [1, 2]), backend=backend.name)
    np.testing.assert_allclose(host(apply(backend.upload(X[:, 1]))), (X + 2 * A @ X)[:, 1])


@pytest.mark.parametrize("library", ["torch", "jax"])
def test_the_result_is_of_the_inputs_library(backend, library):
    module, apply = pytest.importorskip(library), verify.prepare(problem(), backend=backend.name)
    if library == "torch":
        x = module.from_dlpack(backend.upload(X))
    else:
        with jax_with_64_bits():
            x = module.device_put(X, module.devices(backend.name)[0])
    y = apply(x)
    assert type(y) is type(x) and verify.check(problem(), y, budget=1).verdict == "pass"


def test_bad_arguments_are_refused(backend):
    apply = verify.prepare(problem(), "correctly-rounded", backend=backend.name)
    wrong = [backend.upload(x) for x in (X.T, X[1:], X.astype("f4"), X[None], X * np.inf)]
    for x in (*wrong, None, "x.npy", X.tolist(), *[X] * (backend.name == "cuda")):
        with pytest.raises(verify.InputError):
            apply(x)
    for arguments in ((A,), (problem(), "scipy"), (problem(), "fmma")):
        with pytest.raises(verify.InputError):
            verify.prepare(*arguments)
