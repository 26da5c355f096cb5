"""What a NumPy or CuPy reference may do, what is refused, and how its kernel is called."""

import functools
import math
import pickle
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import scipy.signal
import scipy.sparse

import verify
from tests.support.quick import unaudited_verdict as verdict

GENERATOR = np.random.default_rng(0)
X, W = GENERATOR.standard_normal((2, 4, 8), np.float32)
COUNTS = np.array([[3, 1], [1, 2]])
TOTAL = np.zeros(8, np.float32)


@functools.cache  # The trace does not look inside such a wrapper.
def unseen(name):
    return {"zeros": np.zeros(8), "draw": lambda: np.random.default_rng().random()}[name]


def stores(x):
    unseen("zeros")[0] = x[0, 0]
    return x


def adds(x):
    total = unseen("zeros")
    total += x[0]
    return total


def swallows(x):
    try:
        return x * float(x.sum())
    except BaseException:
        return x


def in_a_thread(x):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(np.exp, x).result()


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: np.fft.fft(x).real, "fft: this operator is not covered"),
        (lambda x: np.arctan(x), "arctan: this operator is not covered"),
        (lambda x: scipy.signal.convolve2d(x, x), "convolve2d: this operator is not covered"),
        (lambda x: np.mean(x, where=x > 0), "these arguments (write it without `where`)"),
        (lambda x: np.diff(x, prepend=0), "these arguments (write it without `prepend`)"),
        (lambda x: np.linalg.norm(x, 2), "norm: it is not covered with these arguments"),
        (lambda x: np.linalg.norm(COUNTS, 2), "norm: it is not covered with these arguments"),
        (lambda x: np.correlate(COUNTS[0] * 0.1, COUNTS[1]), "correlate: this operator is not"),
        (lambda x: np.linalg.inv(COUNTS), "inv: this operator is not covered"),
        (lambda x: x * np.linalg.det(COUNTS), "det: this operator is not covered"),
        (lambda x: np.linalg.eigh(COUNTS).eigenvalues, "eigh: this operator is not covered"),
        (lambda x: abs(np.fft.rfft(COUNTS)), "rfft: this operator is not covered"),
        (lambda x: np.arange(x.max()), "arange: this operator is not covered"),
        (lambda x: x * np.hanning(8), "hanning: this operator is not covered"),
        (lambda x: x * float((COUNTS.astype(x.dtype) * 0.1).sum()), "takes float data out"),
        (lambda x: setattr(x + 1, "flat", 0), "an assignment to .flat is not covered"),
        (lambda x: x * 1j, "multiply: the type complex64 is not covered"),
        (lambda x: x * x.sum().item(), ".item takes float data out"),
        (lambda x: x * math.exp(x[0, 0]), "float(), or a store into a plain array, takes"),
        (lambda x: x * np.float32(x[0, 0]), "takes float data out"),
        (lambda x: x * x.tolist()[0], ".tolist takes float data out"),
        (lambda x: x.view(np.int32), ".view takes float data out"),
        (lambda x: np.vectorize(math.erf)(x), "a conversion to a plain array takes"),
        (lambda x: pickle.loads(pickle.dumps(x)), "pickling takes float data out"),
        (lambda x: x * float(f"{x[0, 0]}"), "a conversion to text takes"),
        (lambda x: (x * 999).astype(np.int8), "beyond the range of int8"),
        (lambda x: x.argmax(1).astype(np.uint8) - 9, "subtract: a value is beyond the range"),
        (lambda x: x + np.random.rand(8), "rand: a random draw"),
        (lambda x: x + GENERATOR.normal(), "normal: a random draw"),
        (lambda x: x + np.random.default_rng(0).normal(), "default_rng: a random draw"),
        (
            lambda x: np.putmask(np.ones(2), [True, False], 0),
            "putmask: this update in place is not",
        ),
        (lambda x: np.ones(8).put([0, 1], 3), "this update in place is not covered"),
        (lambda x: np.ones(8).flat.__setitem__(0, 3), "this update in place is not covered"),
        (lambda x: np.arange(8).partition(3), "this update in place is not covered"),
        (lambda x: np.ones(8).resize(9), "this update in place is not covered"),
        (stores, "takes float data out"),
        (adds, "a store into a plain array takes"),
        (swallows, "takes float data out"),
    ],
)
def test_what_cannot_be_traced_is_refused_with_its_line(function, cause):
    line = rf"{re.escape(cause)}.* \(test_tracing.py, line \d+: "
    with pytest.raises(verify.InputError, match=line):
        verify.Reference(function, (X,))
    assert not unseen("zeros").any()


@pytest.mark.parametrize(
    ("function", "args", "options", "cause"),
    [
        (np.exp, (X,), {"backward": True}, "NumPy has no automatic differentiation"),
        (lambda x: x * unseen("draw")(), (X,), {}, "another function each time"),
        (
            lambda x: x if type(x) is np.ndarray else -x,
            (X,),
            {},
            "another result when it is traced",
        ),
        (in_a_thread, (X,), {}, "another thread"),
        (lambda x: 1.0, (X,), {}, "must return tensors"),
        (np.exp, (X.astype(complex),), {}, "complex128 is not covered"),
        (np.exp, (np.ma.masked_less(X, 0),), {}, "MaskedArray is not covered"),
        (np.dot, (scipy.sparse.eye_array(4), X), {}, "sparse matrix is covered only in PyTorch"),
    ],
)
def test_other_mistakes_are_named(function, args, options, cause):
    with pytest.raises(verify.InputError, match=cause):
        verify.Reference(function, args, **options)


def test_an_argument_that_is_changed_is_an_output_and_the_users_arrays_stay():
    def step(x, state, *, rate):
        TOTAL[:] += x.sum(0)
        state["w"] -= rate * x
        return x.sum()

    def kernel(x, state, rate, fault=None):
        state["w"] -= (2 if fault == "rate" else 1) * rate * x
        total = x.sum()
        x[0, 0] += fault == "input"
        return total

    x, state = X.copy(), {"w": W.copy()}
    problem = verify.Reference(step, (x, state), {"rate": 0.1})
    assert verdict(problem, (X.sum(), W - 0.1 * X)) == verdict(problem, kernel) == "pass"
    assert verdict(problem, functools.partial(kernel, fault="rate")) == "fail"
    changed = verify.check(problem, functools.partial(kernel, fault="input"))
    assert (changed.verdict, changed.reason) == ("fail", "the kernel changed its input x")
    assert (x == X).all() and (state["w"] == W).all() and not TOTAL.any()


def test_what_is_computed_from_a_closure_or_from_counts_has_its_true_value():
    """As constants in float32, both tables would be off by far more than the product may be."""
    offsets = 1000 + W[0]

    def reference(x):
        angles = np.arange(8, dtype=x.dtype) * 1234.567
        return x * (offsets - offsets.mean()), x * np.cos(angles)

    wide = offsets.astype(float)
    exact = X * (wide - wide.mean()), X * np.cos(np.arange(8) * 1234.567)
    assert verdict(verify.Reference(reference, (X,)), tuple(np.float32(exact))) == "pass"


A, B = GENERATOR.standard_normal((2, 8, 512), np.float32)


class Weights:
    a, b = A, B


class Slotted:
    __slots__ = ("a", "b")

    def __init__(self):
        self.a, self.b = A, B


def from_a_file(x):
    with np.load("w.npz") as file:
        a, b = (file[name] for name in file.files)
    return x @ (a @ b.T)


@pytest.mark.parametrize("way", ["class", "instance", "slots", "npz", "argument", "load", "bits"])
def test_a_product_of_arrays_that_are_found_in_any_way_has_its_true_value(way):
    np.savez("w.npz", a=A, b=B)
    p = {"class": Weights, "slots": Slotted()}.get(way, Weights())
    with np.load("w.npz") as file:
        function, *args = {
            "npz": (lambda x: x @ (file["a"] @ file["b"].T),),
            "argument": (lambda x, own: x @ (own["a"] @ own["b"].T), file),
            "load": (from_a_file,),
            "bits": (
                lambda x, a, b: x @ (a.view("f4") @ b.view("f4").T),
                A.view("i4"),
                B.view("i4"),
            ),
        }.get(way, (lambda x: x @ (p.a @ p.b.T),))
        problem = verify.Reference(function, (np.eye(8, dtype=np.float32), *args))
    exact = np.float32(A.astype(float) @ B.T)
    in_turn = np.cumsum(A[:, None] * B, -1)[..., -1]
    assert [verdict(problem, y) for y in (exact, in_turn, exact * 1.01)] == ["pass", "pass", "fail"]


def test_arithmetic_on_a_float32_scalar_is_traced():
    b = np.float32(0.999)
    exact = np.float32(X / (1 - float(b) ** 3))
    for function in (lambda x, b: x / (1 - b**3), lambda x, _: x / (1 - b**3) * float(b > 0)):
        problem = verify.Reference(function, (X, b))
        assert (verdict(problem, exact), verdict(problem, exact * 1.01)) == ("pass", "fail")


def test_a_branch_that_rounding_could_turn_gives_no_fail():
    def reference(x):
        return x if (x * 0.1).sum() > x.sum() * 0.1 else -x

    assert verdict(verify.Reference(reference, (X,)), -reference(X)) != "fail"
    sure = verify.Reference(lambda x: x if x.max() > 0 else -x, (X,))
    assert (verdict(sure, X), verdict(sure, -X)) == ("pass", "fail")


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32])
def test_a_reference_in_float64_takes_its_arithmetic_from_the_inputs(dtype):
    x, w = X.astype(dtype), W.astype(dtype)
    problem = verify.Reference(lambda x, w: np.asarray(x, float) @ w.astype(float).T, (x, w))
    y = np.float32(x) @ np.float32(w).T
    assert verdict(problem, y.astype(dtype)) == "pass"
    assert verdict(problem, (y * 1.05).astype(dtype)) == "fail"


def test_a_kernel_that_ignores_strides_fails_a_probe_that_replays():
    def kernel(x):
        return 2 * np.lib.stride_tricks.as_strided(x, x.shape, np.empty(x.shape, x.dtype).strides)

    def reference(x):
        return 2 * x

    failure = verify.check(verify.Reference(reference, (X,)), kernel).function.probes.failure
    assert failure.name == "other strides"
    with pytest.raises(AssertionError, match="FAIL"):
        exec(failure.command, globals() | locals())


def test_an_array_that_a_reference_keeps_works_afterwards():
    kept = functools.cache(list)
    verify.Reference(lambda x: kept().append(x + 1) or x, (X,))
    assert (np.asarray(2 * kept()[0][1]) == 2 * (X + 1)[1]).all()


CUPY = """
import cupy as cp
from cupy import tanh
def f(x, w):
    xp, out = cp.get_array_module(x), cp.zeros((4, 4), cp.float32)
    assert isinstance(x, cp.ndarray)
    for i in range(4):
        out[i] = xp.einsum("j,kj->k", cp.where(x[i] > 0, x[i], 0), tanh(cp.asarray(w)))
    corner = out[0, 0]
    corner += cp.linalg.norm(x)
    return out
"""


def cupys_result():
    y = np.maximum(X, 0) @ np.tanh(W).T
    y[0, 0] += np.linalg.norm(X)
    return y


@pytest.mark.long
def test_a_cupy_reference_is_traced_with_no_gpu():
    pytest.importorskip("cupy")
    np.savez("inputs.npz", x=X, w=W)
    Path("ref.py").write_text(CUPY)
    inputs = '[inputs]\nx = "inputs.npz"\nw = "inputs.npz"\n'
    Path("case.toml").write_text(f'operation = "reference"\nreference = "ref.py:f"\n{inputs}')
    problem, y = verify.load("case.toml"), cupys_result()
    assert (verdict(problem, y), verdict(problem, 1.001 * y)) == ("pass", "fail")


def test_a_custom_kernel_in_a_cupy_reference_is_refused():
    cp = pytest.importorskip("cupy")
    made = cp.ElementwiseKernel("T x", "T y", "y = x")
    for function in (lambda x: made(x), lambda x: cp.RawKernel("", "k")((1,), (1,), (x,))):
        with pytest.raises(verify.InputError, match=r"is not covered \(test_tracing.py, line"):
            verify.Reference(function, (X,))


@pytest.mark.gpu
def test_cupy_on_a_gpu():
    import cupy as cp

    exec(CUPY, names := {"__name__": "__main__"})
    x, w = cp.asarray(X), cp.asarray(W.T.copy()).T
    problem = verify.Reference(names["f"], (x, w))
    assert verdict(problem, cp.asarray(cupys_result())) == "pass"
    assert verdict(problem, names["f"], probes=False) == "pass"
    assert verdict(problem, lambda x, w: names["f"](x, w) * 1.001) == "fail"
    assert (x.get() == X).all()


@pytest.mark.gpu
def test_cuda_kernels_against_a_cupy_reference():
    import cupy as cp

    def changes(x):
        x += 1
        return cp.exp(x - 1)

    source = """extern "C" __global__ void k(const float* x, float* y, int n) {
        int i = blockIdx.x * 128 + threadIdx.x; if (i < n) y[i] = expf(x[i]); }"""

    def kernel(x, is_strided=True, missed=0):
        x, y = cp.ascontiguousarray(x) if is_strided else x, cp.empty(x.shape, x.dtype)
        cp.RawKernel(source, "k")((x.size // 128 + 1,), (128,), (x, y, np.int32(x.size - missed)))
        return y

    x = cp.asarray(np.random.default_rng(0).standard_normal((512, 256), np.float32))
    problem = verify.Reference(lambda x: cp.exp(x), (x,))
    right = verify.check(problem, kernel, audit=False)
    assert right.verdict == "pass" and "other strides" in right.function.probes.passed
    assert verdict(problem, functools.partial(kernel, is_strided=False)) == "fail"
    assert verdict(problem, functools.partial(kernel, missed=1)) == "fail"
    assert "changed its input x" in verify.check(problem, changes, audit=False).reason
