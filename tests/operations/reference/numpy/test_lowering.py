"""Each of NumPy's covered functions has its true formula."""

import math
from dataclasses import dataclass

import numpy as np
import pytest
import scipy.special
from numpy import zeros
from numpy.lib.stride_tricks import as_strided, sliding_window_view
from scipy.special import log_softmax, logsumexp, softmax

from tests.support.lowerings import assert_lowered, drawn, each

M, V, T = (4, 6), (6,), (2, 3, 4)
INDEX, MASK = np.array([3, 0, 0, -1, 2]), np.arange(24).reshape(4, 6) % 5 < 2
WEIGHTS = np.random.default_rng(1).standard_normal((6, 3))


def in_place(x, v):
    y = x.copy()
    row, column = y[1], y.T[2]
    row *= v
    column += 1
    y[2:, ::-2] = y[:2, 1:4]
    y[0, 0] = y[3, 5] / 2
    np.exp(y[3], out=y[0])
    np.multiply(y, 2, y)
    np.clip(y, -1, 9, y)
    x.sum(0, None, y[2])
    np.fill_diagonal(y, round(v[0], 1))
    y[::-1][0].sort()
    np.copyto(y[1], v, where=v > 0)
    return y, row, column, np.divide(1, x, out=np.zeros_like(x), where=x > 0)


def reshaped(x):
    y = x + 1
    row = y[0]
    y.shape = (8, -1)
    y[0] = 0
    return y, row


def scalars(x):
    first = total = x[0, 0]
    total += x[0, 1]
    x[0, 0] = 5
    return first, total, max(first, total)


def by_index(x, v):
    y, z, w = x.copy(), x.copy(), np.ones_like(x)
    y[INDEX[:2]] = v
    y[:, [1, 1]] = x[:, :2]
    y[MASK] = -x[MASK]
    y[y < 0] = 0.25
    y[y[:, 0] > 0.3] = v[0]
    z[z > 0] *= 2
    np.add.at(z, INDEX, v)
    np.subtract.at(z, (x.argmax(0), np.arange(6)), v)
    np.maximum.at(w, INDEX, x[INDEX] + v)
    np.multiply.at(w, (INDEX, 1), v[:5])
    np.put_along_axis(w, x.argmin(1)[:, None], 7.0, 1)
    return y, z, w


def by_data(t, x):
    order = x.argsort(1)
    picks = t[:, order[:2, :2] % 3], t[..., order[0] - 4], t[order[0, :2] % 2, :, order[1, :2] - 2]
    return *picks, x[np.arange(4), x.argmax(1)], x[x[:, 0].argmax()], x[0, x[0].argmin()], x[x > 0]


def loops(x, w):
    x, out = np.asarray(x, dtype=np.float64), zeros((len(x) - 2, 4))
    state = np.empty(6)
    state[:] = 0
    for i, j in np.ndindex(out.shape):
        out[i, j] = np.sum(x[i : i + 3, j : j + 3] * w)
    for row in x:
        state = state * 0.9 + row
    return out, state, np.array([[x[0, 0], 2], [0.1, out.sum()]]), np.array([r.max() for r in x])


def counts(x):
    found = np.zeros(6, int)
    found[0] = 3
    found += (x > 0).sum(0)
    found[1:] = found[:-1] // 2
    return found, found * x, np.bincount(x.argmax(1), x[:, 0], 6), np.where(x > 0)


@dataclass
class Layer:
    weights: np.ndarray

    def __call__(self, x):
        return self.scaled(x) @ self.weights

    def scaled(self, x):
        return x * np.linspace(-1, 1, 6) + np.full(6, x[0, 0])


CASES = {
    "functions": (each("exp expm1 exp2 sin cos tan sinh cosh tanh arcsinh square reciprocal"), M),
    "signs": (each("negative positive abs fabs sign floor ceil trunc rint conj real"), M),
    "logarithms": (lambda x: each("log log1p log2 log10 sqrt arccosh")(1 + x * x), M),
    "special": (each("erf erfc expit log_expit ndtr expm1 exp2", scipy.special), M),
    "shares": (lambda x: (np.arctanh(p := scipy.special.expit(x)), scipy.special.logit(p)), M),
    "x log y": (lambda x: each("xlogy xlog1py", scipy.special)(x * MASK, x * x * MASK), M),
    "binary": (each("add subtract multiply divide maximum minimum fmax fmin hypot"), M, V),
    "quotients": (each("floor_divide remainder fmod logaddexp"), M, V),
    "powers": (
        lambda x, v: (x**2, x**-3, abs(x) ** 1.5, abs(x) ** v, 2**x, x ** np.arange(6)),
        M,
        V,
    ),
    "comparisons": (each("less less_equal greater greater_equal equal not_equal"), M, V),
    "logic": (
        lambda x: each("logical_and logical_or logical_xor bitwise_xor add multiply")(x > 0, MASK),
        M,
    ),
    "masks": (lambda x: each("isnan isinf isfinite nan_to_num")(np.where(MASK, x, -np.inf)), M),
    "choices": (
        lambda x, v: (np.where(x > v, x, 0.1), x.clip(-0.5, v), np.clip(x, None, 0), ~(x > 0)),
        M,
        V,
    ),
    "rounding": (lambda x: (x.round(1), np.round(x * 100, -1), (9 * x).astype(np.int8) + 1), M),
    "all axes": (each("sum prod max min mean var std argmax argmin cumsum cumprod median"), T),
    "one axis": (
        each("sum prod max min mean var std argmax cumsum sort argsort median", axis=1),
        T,
    ),
    "two axes": (each("sum prod amax mean std", axis=(0, -1), keepdims=True), T),
    "truths": (lambda x: each("any all count_nonzero sum cumsum mean", axis=0)(x > 0), M),
    "options": (
        lambda x: (x.var(1, ddof=1), x.sum(1, where=MASK), x.max(0, initial=0.5), x.T.argmax()),
        M,
    ),
    "methods of ufuncs": (
        lambda x, v: [
            getattr(ufunc, method)(*args)
            for ufunc in (np.add, np.multiply, np.minimum, np.logaddexp)
            for method, args in (("reduce", [x]), ("accumulate", [x, 1]), ("outer", [v, x]))
        ],
        M,
        V,
    ),
    "norms": (lambda x: [np.linalg.norm(x, p, 1) for p in (None, 1, 2, math.inf)], M),
    "norms of matrices": (
        lambda x: [np.linalg.norm(x, p, a) for p in ("fro", 1, math.inf) for a in ((0, 2), (2, 1))],
        T,
    ),
    "axes as one": (
        lambda x: [f(x, a) for f in (np.median, softmax, log_softmax) for a in ((0, 1), (-1, 0))],
        T,
    ),
    "ranges": (
        lambda v: (
            [v * np.arange(*own) for own in ((6.0,), (0.5, 6), (1, -0.1, -0.2))]
            + [v * np.arange(stop=3, step=0.5), v * np.arange(3, step=0.5)]
        ),
        V,
    ),
    "a new shape": (reshaped, M),
    "softmax": (lambda x: (softmax(x, -1), softmax(x), log_softmax(x, 0), logsumexp(x, (0, 2))), T),
    "products": (each("matmul dot"), T, (4, 5)),
    "vectors": (lambda x, v: (x @ v, v @ x.T, v @ v, np.vdot(x, x), np.vecdot(x, v)), M, V),
    "more products": (lambda x, v: (*each("inner outer")(x, v), x.dot(2.0), np.trace(x, 1)), M, V),
    "batches": (lambda a, b: (a @ b, np.dot(a, b), a[0, 0, 0] @ b), (2, 1, 3, 4), (5, 4, 2)),
    "tensordot": (
        lambda a, b: (np.tensordot(a, b, ([2, 0], [0, 1])), np.tensordot(a, b, 1)),
        T,
        (4, 2, 5),
    ),
    "einsum": (
        lambda t, x: (
            np.einsum("bij,jk,lk->lbi", t, x, x, optimize=True),
            np.einsum("...j,jK", t, x),
            np.einsum("ii,i...->...", x[:, 1:5], x),
            np.einsum("ij,ij->j", x, x[:1]),
            np.einsum("bij->jb", t),
            np.einsum("ji", x),
            np.einsum(t, [0, ..., 1], x, [1, 2], [2, ...]),
        ),
        T,
        M,
    ),
    "convolve": (
        lambda a, v: [np.convolve(v, a, mode) for mode in ("full", "same", "valid")],
        (9,),
        (4,),
    ),
    "views": (each("transpose ravel flip fliplr rot90 diagonal squeeze atleast_3d copy"), M),
    "orders": (lambda t: (t.T.reshape(6, 4), t.ravel("F"), t.mT.ravel("K"), t[::-1].flatten()), T),
    "slices": (lambda t: (t[1, ::-2, None], t[..., 1:], t[0, 1, 2], t.transpose(1, 0, 2)[1:1]), T),
    "copies": (
        lambda x: (np.roll(x, 2, 1), np.tile(x, 2), x.repeat([1, 0, 2, 1], 0), np.diag(x[0], 1)),
        M,
    ),
    "triangles": (lambda x: (np.tril(x), np.triu(x, 1), np.diff(x, 2), np.delete(x, 1, 0)), M),
    "joins": (lambda x, y: each("concatenate stack hstack vstack dstack")([x, y, MASK]), M, M),
    "splits": (
        lambda x, v: (np.split(x, [1, 1], 1), np.meshgrid(v, x[:, 0]), np.append(x, v)),
        M,
        V,
    ),
    "padding": (
        lambda x: [np.pad(x, ((1, 2), (3, 0)), m) for m in ("constant", "edge", "reflect", "wrap")],
        M,
    ),
    "windows": (
        lambda x: (sliding_window_view(x, (2, 3)).max((2, 3)), as_strided(x, (3, 3), (8, 16)) + 1),
        M,
    ),
    "indices": (
        lambda x: (x[INDEX], x[INDEX[:, None], INDEX], x[MASK], x[[]], np.take(x, INDEX, 1)),
        M,
    ),
    "along": (lambda x: np.take_along_axis(x, np.argsort(-x, 1)[:, :2] - 6, 1), M),
    "indices from data": (by_data, (2, 3, 4), M),
    "in place": (in_place, M, V),
    "scalars": (scalars, M),
    "by index": (by_index, M, V),
    "loops": (loops, M, (3, 3)),
    "counts": (counts, M),
    "tables": (
        lambda x: x * np.cos(np.arange(4)[:, None] / 9 ** (np.arange(6) / 6)) + np.eye(4, 6),
        M,
    ),
    "a global": (lambda x: x @ np.tanh(WEIGHTS - WEIGHTS.mean()), M),
    "an object": (Layer(WEIGHTS), M),
    "strides": (
        lambda x, y: x * y.sum(0),
        drawn((9, 20))[0][7::-2, 1:13:2],
        np.broadcast_to(0.3, M),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_the_graph_gives_what_numpy_gives(name):
    function, *args = CASES[name]
    assert_lowered(function, drawn(*args))
