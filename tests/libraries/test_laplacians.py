"""Each library's Laplacians, and some wrong ones."""

import functools

import networkx as nx
import numpy as np
import pygsp
import pytest
from scipy.sparse import csgraph, csr_array
from scipy.sparse.linalg import expm_multiply

from tests.support.graphs import KARATE, W, X, heat, verdict
from verify import Filter

PLAIN = np.array([[0, 2, 0, 1], [2, 0, 3, 0], [0, 3, 0, 5], [1, 0, 5, 0]], float)
GRAPHS = {
    "plain": PLAIN,
    "loop": PLAIN + np.diag([0, 4, 0, 0]),
    "isolated": np.pad(PLAIN, (0, 1)),
    "directed": PLAIN + np.triu(PLAIN),
    "sink": np.triu(PLAIN),
}


def of_networkx(w, normed):
    kind = nx.Graph if (w == w.T).all() else nx.DiGraph
    graph = nx.from_numpy_array(w, create_using=kind)
    return (nx.normalized_laplacian_matrix if normed else nx.laplacian_matrix)(graph)


def of_pygsp(w, normed):
    return pygsp.graphs.Graph(w, "normalized" if normed else "combinatorial").L


def of_scipy(w, normed, **options):
    return csgraph.laplacian(csr_array(w), normed=normed, **options)


def judge_laplacian(w, normed, matrix):
    """A I is A, so this judges each entry."""
    transform = "normalized-laplacian" if normed else "laplacian"
    return verdict(Filter(w, np.eye(len(w)), [0, 1], transform=transform), matrix.toarray())


@pytest.mark.parametrize("normed", [False, True])
@pytest.mark.parametrize(
    ("build", "differ", "differ_if_normed"),
    [
        (of_networkx, set(), set()),
        (of_pygsp, {"directed", "sink"}, set()),
        (of_scipy, {"directed", "sink"}, {"loop"}),
        (functools.partial(of_scipy, use_out_degree=True), set(), {"loop", "sink"}),
    ],
    ids=["networkx", "pygsp", "scipy", "scipy-by-rows"],
)
def test_where_laplacians_differ(build, differ, differ_if_normed, normed):
    wrong = differ | differ_if_normed if normed else differ
    found = {name: judge_laplacian(w, normed, build(w, normed)) for name, w in GRAPHS.items()}
    assert found == {name: "fail" if name in wrong else "pass" for name in GRAPHS}


def test_an_isolated_node_has_no_one_on_the_diagonal():
    w = GRAPHS["isolated"]
    textbook = of_networkx(w, True) + csr_array(np.diag([0.0, 0, 0, 0, 1]))
    assert judge_laplacian(w, True, textbook) == "fail"


def test_scipy_drops_loops_before_it_normalises():
    assert judge_laplacian(PLAIN, True, of_scipy(GRAPHS["loop"], True)) == "pass"


def test_scipy_takes_the_degree_of_a_sink_as_one():
    w = GRAPHS["sink"]
    matrix = of_scipy(w, True, use_out_degree=True).toarray()
    np.testing.assert_allclose(matrix[:3, 3], -w[:3, 3] / np.sqrt(w[:3].sum(axis=1)))
    matrix[:, 3] = 0
    assert judge_laplacian(w, True, csr_array(matrix)) == "pass"


@pytest.mark.parametrize("normed", [False, True])
def test_scipy_sums_columns(normed):
    w = GRAPHS["directed"]
    assert judge_laplacian(w.T, normed, of_scipy(w, normed).T) == "pass"


def test_scipy_adds_the_two_directions_and_pygsp_averages_them():
    w = GRAPHS["directed"]
    added, averaged = of_scipy(w, False, symmetrized=True), of_pygsp(w, False)
    assert [judge_laplacian(w + w.T, False, m) for m in (added, averaged)] == ["pass", "fail"]
    mean = (w + w.T) / 2
    assert [judge_laplacian(mean, False, m) for m in (added, averaged)] == ["fail", "pass"]
    assert judge_laplacian(mean, True, of_pygsp(w, True)) == "pass"


@pytest.mark.parametrize("build", [of_scipy, of_pygsp])
def test_float32_weights_are_normalised_in_float32(build):
    narrow = PLAIN.astype(np.float32)  # The same numbers.
    assert judge_laplacian(narrow, True, build(narrow, True).astype(float)) == "fail"
    assert judge_laplacian(narrow, True, build(narrow.astype(float), True)) == "pass"


@pytest.mark.parametrize("mistake", ["degrees", "everywhere"])
def test_a_laplacian_that_counts_edges_fails(mistake):
    roots = np.sqrt((W != 0).sum(axis=1))
    wrong = np.eye(34) - (W if mistake == "degrees" else W.sign()).toarray() / np.outer(
        roots, roots
    )
    y = expm_multiply(-2 * wrong, X)
    assert verdict(heat(W, -2), y) == "fail"
    assert verdict(heat(W, -2, accept=None), y) == "fail"
    assert judge_laplacian(W.toarray(), True, csr_array(wrong)) == "fail"


def test_a_laplacian_without_weights_is_that_of_the_pattern():
    y = expm_multiply(-2 * nx.normalized_laplacian_matrix(KARATE, weight=None), X)
    assert [verdict(heat(w, -2), y) for w in (W, W.sign())] == ["fail", "pass"]
