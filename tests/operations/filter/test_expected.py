"""The second limit of a filter, and both limits of exp and the resolvent from any solver."""

import networkx as nx
import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
from scipy.sparse.linalg import expm_multiply, spsolve

import verify
from tests.support import kernels
from tests.support.quick import checked
from verify.numerics.formats import BFLOAT16, FLOAT32, TF32

HUBS = nx.barabasi_albert_graph(500, 3, seed=0)


def appnp(kind, draw="normal"):
    """The problem, and its usual nested loop, which stores each step in that type."""
    w = nx.to_scipy_sparse_array(HUBS, dtype=float) + scipy.sparse.eye_array(500)
    a = scipy.sparse.csr_array(w / np.sqrt(np.outer(w.sum(1), w.sum(1))))
    x, held = kind.round(getattr(np.random.default_rng(0), draw)(size=(500, 16))), a.copy()
    held.data = kind.round(a.data)

    def kernel(hops, factor=1.0):
        y, (near, far) = x, kind.round(np.array([0.1, 0.9]))
        for _ in range(hops):
            y = kind.round(far * kind.round(held @ y) + near * x)
        return kind.store(factor * y)

    return verify.Filter(a, kind.store(x), [0.1 * 0.9**k for k in range(10)] + [0.9**10]), kernel


@pytest.mark.parametrize("draw", ["normal", "uniform"])
def test_appnp_in_bfloat16(draw):
    problem, kernel = appnp(BFLOAT16, draw)
    assert checked(problem, kernel(10)).verdict == "pass"
    assert checked(problem, kernel(10, 1.1)).verdict == "suspect"
    if draw == "normal":
        short = checked(problem, kernel(5))
        assert short.verdict == "suspect" and 0.1 < short.outputs[0].relative[0] < 0.2


def test_the_margin_is_what_could_pass_both_limits():
    problem, kernel = appnp(FLOAT32)
    (output,), y = checked(problem, kernel(10)).outputs, kernel(10).astype(float)
    assert output.relative[1] < output.margin.relative < output.relative_allowance / 10
    assert checked(problem, y * (1 + 1.5 * output.margin.relative)).verdict == "suspect"
    for row in (0, 250, 499):
        spoiled = y.copy()
        spoiled[row, 0] += 1.5 * output.margin.max_abs
        assert checked(problem, spoiled).verdict != "pass"


def test_tf32_products_on_long_rows_are_named():
    random, n = np.random.default_rng(0), 2048
    a, x = (random.normal(size=shape).astype("f4") for shape in ((n, n), (n, 4)))
    a[64:] = 0
    problem = verify.Filter(scipy.sparse.csr_array(a), x, [0, 1])
    right = checked(problem, a @ x)
    found = checked(problem, FLOAT32.store(TF32.round(a * 1.0) @ TF32.round(x.astype(float))))
    assert (right.verdict, found.verdict) == ("pass", "suspect")
    assert found.outputs[0].relative[0] > 500 * right.outputs[0].relative[1]
    assert "TF32" in " ".join(found.outputs[0].diagnosis.causes)


def test_a_quiet_part_of_the_graph_does_not_hide_behind_a_loud_one():
    a = nx.normalized_laplacian_matrix(nx.disjoint_union(HUBS, nx.cycle_graph(50))).astype("f4")
    x = np.random.default_rng(0).normal(size=550).astype("f4")
    x[500:] *= np.float32(1e-7)
    c = 1 / np.arange(1, 25, dtype="f4") ** 2
    y = kernels.chebyshev(a, x, c)
    problem = verify.Filter(a, x, c, basis="chebyshev", interval=[0, 2])
    assert checked(problem, y).verdict == "pass"
    y[500:] = 0
    assert checked(problem, y).verdict == "suspect"


@pytest.mark.parametrize("kind", ["f8", "f4"])
@pytest.mark.parametrize("laplacian", [nx.laplacian_matrix, nx.normalized_laplacian_matrix])
def test_heat_from_any_solver(kind, laplacian):
    a = scipy.sparse.csr_array(laplacian(HUBS)).astype(kind)
    x = np.c_[np.random.default_rng(0).normal(size=500), np.eye(500, 1)].astype(kind)
    problem, (values, vectors) = (
        verify.Filter(a, x, function="exp", t=-1),
        np.linalg.eigh(a.toarray()),
    )
    y = expm_multiply(-a, x).astype(kind)
    assert checked(problem, y).verdict == "pass"
    assert checked(problem, vectors * np.exp(-values) @ (vectors.T @ x)).verdict == "pass"
    assert checked(problem, expm_multiply(-1.01 * a, x).astype(kind)).verdict != "pass"
    y[:, 1] *= 1 + {"f8": 1e-10, "f4": 2e-3}[kind]
    assert checked(problem, y).verdict in ("suspect", "fail")


@pytest.mark.parametrize(
    ("kind", "truncation", "steps", "verdict"),
    [
        ("f8", None, 300, "pass"),
        ("f8", None, 30, "fail"),
        ("f8", None, 55, "suspect"),
        ("f8", "1e-6", 30, "pass"),
        ("f8", "1e-6", 15, "fail"),
        ("f4", None, 300, "pass"),
        ("f4", None, 10, "suspect"),
    ],
)
def test_a_pagerank_is_held_to_the_truncation(kind, truncation, steps, verdict):
    w, x = nx.to_scipy_sparse_array(HUBS, dtype=float), np.full(500, 1 / 500, kind)
    walk, y = scipy.sparse.csr_array(w / w.sum(0)).astype(kind), x
    keys = {"transform": "random-walk", "function": "resolvent", "alpha": "0.85"}
    problem = verify.Filter(w, x, **keys, truncation=truncation)
    for _ in range(steps):
        y = 0.85 * (walk @ y) + 0.15 * x
    assert checked(problem, y).verdict == verdict
    solved = spsolve(scipy.sparse.eye_array(500, dtype=kind) - 0.85 * walk, 0.15 * x)
    assert checked(problem, solved.astype(kind)).verdict == "pass"


def test_a_pagerank_in_bfloat16_that_stops_early_does_not_pass():
    w, x = nx.to_scipy_sparse_array(nx.path_graph(300), dtype=float), np.eye(300)[7]
    keys = {"transform": "random-walk", "function": "resolvent", "alpha": "0.85"}
    problem, y, verdicts = verify.Filter(w, BFLOAT16.store(x), **keys), x, {}
    for step in range(1, 101):
        y = 0.85 * (w @ (y / w.sum(0))) + 0.15 * x
        if step in (10, 100):
            verdicts[step] = checked(problem, BFLOAT16.store(y)).verdict
    assert verdicts == {10: "undecided", 100: "pass"}


def test_heat_by_eigenvectors_that_are_less_orthogonal():
    a = nx.laplacian_matrix(nx.path_graph(300)).astype(float)
    x, (values, vectors) = np.random.default_rng(0).normal(size=300), scipy.linalg.eigh(a.toarray())
    problem, y = (
        verify.Filter(a, x, function="exp", t=-1),
        vectors * np.exp(-values) @ vectors.T @ x,
    )
    assert checked(problem, y).verdict == "pass"
    assert checked(problem, y * (1 + 1e-11)).verdict != "pass"


def test_a_solvers_derivative():
    a, e, x = np.random.default_rng(0).normal(size=(3, 6, 6))
    problem = verify.Filter(a, x, function="exp", t=1, direction=1000 * e)
    value, slope = (part @ x for part in scipy.linalg.expm_frechet(a, 1000 * e))
    assert checked(problem, (value, slope)).verdict == "pass"
    assert checked(problem, (value, slope * (1 + 1e-9))).verdict != "pass"
