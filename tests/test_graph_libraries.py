"""SciPy, PyGSP and NetworkX on trial, and each convention that docs/libraries.md states."""

import functools
import re
from pathlib import Path

import networkx as nx
import numpy as np
import pygsp
import pytest
import scipy.sparse.linalg
import scipy.special
from pygsp.filters.approximations import compute_cheby_coeff
from scipy.sparse import csgraph, csr_array
from scipy.sparse.linalg import eigsh, expm_multiply

from tests.support.files import read_matrix
from verify import Filter, check
from verify.resources import PACKAGE

PAGE = (PACKAGE.parent / "docs/libraries.md").read_text()
ACCEPT = {"relative": "1e-12"}
ALPHA = 0.85

KARATE = nx.karate_club_graph()  # It has weights.
W = nx.to_scipy_sparse_array(KARATE, dtype=float)
X = np.random.default_rng(1).normal(size=(34, 2))


def verdict(problem, y):
    return check(problem, y, backend="cpu").verdict


def heat(weights, t, transform="normalized-laplacian", x=X, accept=ACCEPT):
    return Filter(weights, x, transform=transform, function="exp", t=t, accept=accept)


def seed_lanczos(monkeypatch, seed):
    start = np.random.default_rng(seed).normal(size=34)
    monkeypatch.setattr(scipy.sparse.linalg, "eigsh", functools.partial(eigsh, v0=start))


@pytest.fixture(autouse=True)
def _seeded(monkeypatch):
    """PyGSP and SciPy's norm estimates draw numbers of their own."""
    seed_lanczos(monkeypatch, 0)
    np.random.seed(0)


@pytest.mark.parametrize("library", ["SciPy", "PyGSP", "NetworkX"])
def test_the_example_on_the_page_runs(library):
    section = PAGE.partition(f"\n## {library}\n")[2].partition("\n## ")[0]
    (example,) = re.findall(r"```python\n(.*?)```", section, re.DOTALL)
    assert "verify.assert_accurate(" in example
    exec(example, {})


# Laplacians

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


# SciPy's expm_multiply

ROTATION = np.array([[0.0, 1.0], [-1.0, 0.0]])
EAST = np.array([1.0, 0.0])
TURNED = np.array([np.cos(50), -np.sin(50)])


def rotation(t=50, accept=ACCEPT):
    return Filter(ROTATION, EAST, function="exp", t=t, accept=accept)


def test_expm_multiply_takes_t_in_the_matrix():
    laplacian = csgraph.laplacian(W, normed=True)
    y = expm_multiply(-2 * laplacian, X)
    assert verdict(heat(W, -2), y) == "pass"
    assert verdict(heat(W, 2), y) == "fail"
    assert verdict(heat(W, -2, accept=None), y) == "undecided"


def test_expm_multiply_as_a_function_is_handed_the_laplacian():
    assert verdict(heat(W, -2), lambda A, X: expm_multiply(-2 * A, X)) == "pass"
    assert verdict(heat(W, -2), lambda A, X: expm_multiply(-2 * W, X)) == "fail"


def test_expm_multiply_keeps_float32():
    a, x = csgraph.laplacian(W).astype(np.float32), X.astype(np.float32)
    y = expm_multiply(-0.125 * a, x)
    assert y.dtype == np.float32
    assert verdict(heat(W, "-1/8", "laplacian", x), y) == "fail"
    assert verdict(heat(W, "-1/8", "laplacian", x, {"relative": "1e-5"}), y) == "pass"


def test_a_range_of_times_includes_both_ends():
    results = expm_multiply(ROTATION, EAST, start=0, stop=50, num=3)
    assert [verdict(rotation(25), y) for y in results] == ["fail", "pass", "fail"]
    assert verdict(rotation(), results[-1]) == "pass"


def test_the_rotation_passes_when_it_is_right():
    np.testing.assert_allclose(TURNED, [0.965, 0.262], atol=5e-4)
    assert verdict(rotation(), TURNED) == "pass"
    assert verdict(rotation(), expm_multiply(50 * ROTATION, EAST)) == "pass"


def test_a_late_start_fails_exactly_if_it_is_wrong():
    y = expm_multiply(ROTATION, EAST, start=50, stop=51, num=2)[0]
    is_right = np.linalg.norm(y - TURNED) <= 1e-12
    assert verdict(rotation(), y) == ("pass" if is_right else "fail")


def test_the_late_start_of_scipy_1_17_fails():
    y = np.array([-529413889822556.3, -193003111963430.75])
    assert verdict(rotation(), y) == "fail"
    unlimited = check(rotation(accept=None), y, backend="cpu")
    assert unlimited.verdict != "pass"
    assert unlimited.outputs[0].relative[0] == pytest.approx(np.linalg.norm(y - TURNED))


# PyGSP


def pygsp_graph(kind="normalized", weights=W):
    graph = pygsp.graphs.Graph(weights, kind)
    graph.estimate_lmax()
    return graph


def halved(c):
    return [c[0] / 2, *c[1:]]


def chebyshev(c, top, transform="normalized-laplacian", accept=None):
    return Filter(W, X, c, transform=transform, basis="chebyshev", interval=[0, top], accept=accept)


@pytest.mark.parametrize(
    ("kind", "transform"), [("combinatorial", "laplacian"), ("normalized", "normalized-laplacian")]
)
@pytest.mark.parametrize(
    ("scale", "order", "as_heat"), [(10, 30, "pass"), (10, 10, "fail"), (200, 30, "fail")]
)
def test_pygsp_gets_its_polynomial_right_at_any_order(kind, transform, scale, order, as_heat):
    graph = pygsp_graph(kind)
    bank = pygsp.filters.Heat(graph, scale)
    y, c = bank.filter(X, order=order), halved(compute_cheby_coeff(bank, m=order))
    certificate = check(chebyshev(c, graph.lmax, transform), y, backend="cpu")
    assert (certificate.verdict, certificate.criterion) == ("pass", "derived")
    assert verdict(heat(W, -scale / graph.lmax, transform), y) == as_heat


def test_pygsp_halves_the_first_coefficient():
    graph = pygsp_graph()
    bank = pygsp.filters.Heat(graph)
    y, c = bank.filter(X), compute_cheby_coeff(bank)
    assert verdict(chebyshev(halved(c), graph.lmax), y) == "pass"
    assert verdict(chebyshev(c, graph.lmax), y) == "fail"


def test_the_interval_ends_at_the_inflated_estimate():
    graph = pygsp_graph()
    largest = np.linalg.eigvalsh(graph.L.toarray())[-1]
    assert graph.lmax == pytest.approx(1.01 * largest, rel=2e-3)
    bank = pygsp.filters.Heat(graph)
    y, c = bank.filter(X), halved(compute_cheby_coeff(bank))
    found = [verdict(chebyshev(c, top), y) for top in (graph.lmax, largest, 2)]
    assert found == ["pass", "fail", "fail"]


def test_the_estimate_depends_on_its_random_start(monkeypatch):
    first = pygsp_graph()
    seed_lanczos(monkeypatch, 1)
    second = pygsp_graph()
    y = pygsp.filters.Heat(second).filter(X)
    assert [verdict(heat(W, -10 / graph.lmax), y) for graph in (first, second)] == ["fail", "pass"]


def test_heat_divides_its_scale_by_whatever_lmax_is_then():
    graph = pygsp_graph()
    bank, estimate = pygsp.filters.Heat(graph, 10), graph.lmax
    assert verdict(heat(W, -10), bank.filter(X)) == "fail"
    graph.estimate_lmax("bounds")
    assert verdict(heat(W, -5), bank.filter(X)) == "pass"
    graph.compute_fourier_basis()
    y = bank.filter(X, method="exact")
    assert [verdict(heat(W, -10 / top), y) for top in (graph.e[-1], estimate)] == ["pass", "fail"]


def test_pygsp_interpolates_where_a_series_is_cut():
    graph = pygsp_graph()
    y = pygsp.filters.Heat(graph, 10).filter(X, order=10)
    through = np.polynomial.chebyshev.chebinterpolate(lambda z: np.exp(-5 * (z + 1)), 10)
    cut = halved([2 * (-1) ** k * scipy.special.ive(k, 5) for k in range(11)])
    assert verdict(chebyshev(through, graph.lmax), y) == "pass"
    assert verdict(chebyshev(cut, graph.lmax), y) == "fail"
    assert verdict(chebyshev(cut, graph.lmax, accept={"relative": "1e-4"}), y) == "pass"


def test_a_normalised_heat_is_divided_by_its_norm_on_the_spectrum():
    graph = pygsp_graph()
    graph.compute_fourier_basis()
    y, t = pygsp.filters.Heat(graph, 10, normalize=True).filter(X), -10 / graph.lmax
    assert verdict(heat(W, t), y) == "fail"
    assert verdict(heat(W, t), y * np.linalg.norm(np.exp(t * graph.e))) == "pass"


def test_a_bank_sums_over_a_last_axis_of_its_own_length():
    graph = pygsp_graph()
    bank, problem = pygsp.filters.Heat(graph, [5, 10]), heat(W, -10 / graph.lmax)
    apart = bank.filter(X[:, :, None])
    assert [verdict(problem, apart[:, :, i]) for i in (0, 1)] == ["fail", "pass"]
    np.testing.assert_allclose(bank.filter(X), apart[:, 0, 0] + apart[:, 1, 1], atol=1e-13)


def test_pygsp_hides_float32_weights_in_a_float64_result():
    graph = pygsp_graph(weights=W.astype(np.float32))
    bank = pygsp.filters.Heat(graph)
    y, c = bank.filter(X), halved(compute_cheby_coeff(bank))
    assert y.dtype == np.float64
    assert verdict(chebyshev(c, graph.lmax), y) == "fail"
    assert verdict(chebyshev(c, graph.lmax, accept={"relative": "1e-5"}), y) == "pass"


# NetworkX's PageRank

TIGHT = {"tol": 1e-15, "max_iter": 1000}


def web():
    """Weighted, with a loop. No edge leaves nodes 0 to 4."""
    random = np.random.default_rng(2)
    weights = random.integers(1, 9, (30, 30)) * (random.random((30, 30)) < 0.2)
    weights[:5], weights[7, 7] = 0, 3
    return nx.from_numpy_array(weights, create_using=nx.DiGraph), weights.astype(float)


def walk(weights, p=None, accept=ACCEPT):
    p = np.full(weights.shape[0], 1 / weights.shape[0]) if p is None else p
    keys = {"transform": "random-walk", "function": "resolvent", "alpha": ALPHA}
    return Filter(weights, p, **keys, accept=accept)


def ranks(graph, **options):
    found = nx.pagerank(graph, ALPHA, **options)
    return np.array([found[node] for node in sorted(graph)])


def leaked(r, weights):
    """The resolvent that has these ranks."""
    dangling = r[weights.sum(axis=1) == 0].sum()
    return r * (1 - ALPHA) / (1 - ALPHA + ALPHA * dangling)


def test_pagerank_is_the_resolvent_if_no_node_dangles():
    assert verdict(walk(W), ranks(KARATE, **TIGHT)) == "pass"
    assert verdict(walk(W), ranks(KARATE)) == "fail"


def test_pagerank_is_the_resolvent_over_its_sum():
    graph, weights = web()
    r = ranks(graph, **TIGHT)
    assert verdict(walk(weights), r) == "fail"
    assert verdict(walk(weights), leaked(r, weights)) == "pass"
    assert verdict(walk(weights), leaked(1.001 * r, weights)) == "fail"


def test_an_edge_runs_from_its_row_to_its_column():
    graph, weights = web()
    y = leaked(ranks(graph.reverse(), **TIGHT), weights.T)
    assert [verdict(walk(w), y) for w in (weights, weights.T)] == ["fail", "pass"]


def test_a_personalisation_is_divided_by_its_sum():
    graph, weights = web()
    p = np.zeros(30)
    p[[7, 9]] = 3, 1
    y = leaked(ranks(graph, personalization={7: 3, 9: 1}, **TIGHT), weights)
    assert [verdict(walk(weights, x), y) for x in (p / 4, p, None)] == ["pass", "fail", "fail"]


def test_a_dangling_distribution_is_more_edges():
    graph, weights = web()
    r = ranks(graph, dangling={7: 3, 9: 1}, **TIGHT)
    assert verdict(walk(weights), leaked(r, weights)) == "fail"
    weights[np.ix_(weights.sum(axis=1) == 0, [7, 9])] = 3, 1
    assert verdict(walk(weights), r) == "pass"


def test_pagerank_without_weights_is_that_of_the_pattern():
    r = ranks(KARATE, weight=None, **TIGHT)
    assert [verdict(walk(w), r) for w in (W, W.sign())] == ["fail", "pass"]


def test_parallel_edges_add_and_an_undirected_loop_counts_once():
    r = ranks(nx.MultiGraph([(0, 1), (0, 1), (1, 2), (2, 2)]), **TIGHT)
    found = [
        verdict(walk(np.array([[0, parallel, 0], [parallel, 0, 1], [0, 1, loop]], float)), r)
        for parallel, loop in [(2, 1), (1, 1), (2, 2)]
    ]
    assert found == ["pass", "fail", "fail"]


def test_networkx_orders_nodes_as_it_met_them():
    Path("edges.csv").write_text("2,0\n0,1\n1,2\n1,0\n3,2\n")
    graph = nx.read_edgelist("edges.csv", delimiter=",", nodetype=int, create_using=nx.DiGraph)
    as_met = np.array(list(nx.pagerank(graph, ALPHA, **TIGHT).values()))
    problem = walk(read_matrix("edges.csv"))
    assert verdict(problem, as_met) == "fail"
    assert verdict(problem, ranks(graph, **TIGHT)) == "pass"
    assert verdict(walk(nx.to_scipy_sparse_array(graph)), as_met) == "pass"


def chain(size=2000):
    """The edges 0 -> 1 -> 2 among isolated nodes, with the resolvent in closed form."""
    graph = nx.empty_graph(size, nx.DiGraph)
    graph.add_edges_from([(0, 1), (1, 2)])
    exact = np.ones(size)
    exact[1:3] = 1 + ALPHA, 1 + ALPHA + ALPHA**2
    return graph, nx.to_scipy_sparse_array(graph), exact * (1 - ALPHA) / size


@pytest.mark.parametrize("size", [20, 2000])
def test_the_default_tolerance_fails_exactly_if_it_is_wrong(size):
    graph, weights, exact = chain(size)
    y = leaked(ranks(graph), weights)
    is_right = np.linalg.norm(y - exact) <= 1e-3 * np.linalg.norm(exact)
    found = verdict(walk(weights, accept={"relative": "1e-3"}), y)
    assert found == ("pass" if is_right else "fail")


def test_pagerank_after_one_step_fails():
    graph, weights, exact = chain()
    r = np.full(2000, (1 - ALPHA * 2 / 2000) / 2000)
    r[1:3] += ALPHA / 2000
    y = leaked(r, weights)
    assert verdict(walk(weights, accept={"relative": "1e-3"}), y) == "fail"
    certificate = check(walk(weights, accept={"max_abs": "1e-6"}), y, backend="cpu")
    assert (certificate.verdict, certificate.outputs[0].worst.row) == ("fail", 2)
    assert verdict(walk(weights, accept=None), y) != "pass"
    assert verdict(walk(weights), exact) == "pass"
    assert verdict(walk(weights), leaked(ranks(graph, tol=1e-13 / 2000), weights)) == "pass"


# More wrong answers


@pytest.mark.parametrize("mistake", ["degrees", "everywhere"])
def test_a_laplacian_that_counts_edges_fails(mistake):
    roots = np.sqrt((W != 0).sum(axis=1))
    wrong = np.eye(34) - (W if mistake == "degrees" else W.sign()).toarray() / np.outer(
        roots, roots
    )
    y = expm_multiply(-2 * wrong, X)
    assert verdict(heat(W, -2), y) == "fail"
    assert verdict(heat(W, -2, accept=None), y) != "pass"
    assert judge_laplacian(W.toarray(), True, csr_array(wrong)) == "fail"


def test_a_laplacian_without_weights_is_that_of_the_pattern():
    y = expm_multiply(-2 * nx.normalized_laplacian_matrix(KARATE, weight=None), X)
    assert [verdict(heat(w, -2), y) for w in (W, W.sign())] == ["fail", "pass"]


SERIES = {
    "chebyshev": {"coefficients": [1, "1/2", "1/4"], "basis": "chebyshev", "interval": [0, 2]},
    "exp": {"function": "exp", "t": -10},
    "resolvent": {"function": "resolvent", "alpha": "0.85", "transform": "random-walk"},
}


@pytest.mark.parametrize("name", SERIES)
@pytest.mark.parametrize("limit", [None, "relative", "frobenius", "max_abs", "max_ulp"])
def test_zeros_do_not_pass(name, limit):
    accept = limit and {limit: 1000 if limit == "max_ulp" else "1e-6"}
    problem = Filter(W, X, **{"transform": "normalized-laplacian"} | SERIES[name], accept=accept)
    allowed = {"fail"} if limit or name == "chebyshev" else {"fail", "undecided"}
    assert verdict(problem, np.zeros_like(X)) in allowed


def test_zeros_do_not_pass_a_relative_limit_when_the_heat_has_died():
    problem = Filter(-np.eye(2), EAST, function="exp", t=100, accept=ACCEPT)
    assert verdict(problem, np.zeros(2)) == "fail"


# Real graphs


def write_case(path, keys):
    Path("case.toml").write_text(
        f"operation = 'filter'\noperator = '{path}'\ninput = {{ channels = 4, seed = 1 }}\n{keys}"
    )
    return "case.toml"


@pytest.mark.long
def test_heat_on_the_roads_of_minnesota(verify, data):
    keys = "transform = 'normalized-laplacian'\nfunction = 'exp'\nt = '-10'\ntruncation = '1e-16'"
    path = data / "matrices/minnesota.mat"
    ran = verify("case", write_case(path, keys), "--backend", "cpu", "--json")
    assert (ran.status, ran.json["verdict"]) == (0, "pass")
    assert ran.json["plan"]["degree"] <= 32
    assert ran.json["plan"]["truncation"] <= 1e-16

    weights, x = read_matrix(path), np.random.default_rng(1).normal(size=(2642, 4))
    problem, graph = heat(weights, -10, x=x), pygsp.graphs.Graph(weights, "normalized")
    graph.estimate_lmax("bounds")
    assert verdict(problem, expm_multiply(-10 * csgraph.laplacian(weights, True), x)) == "pass"
    assert verdict(problem, pygsp.filters.Heat(graph, 20).filter(x)) == "pass"


@pytest.mark.long
def test_pagerank_of_an_email_network(verify, data):
    keys = "transform = 'random-walk'\nfunction = 'resolvent'\nalpha = '0.85'"
    path = data / "matrices/email-Eu-core.csv"
    ran = verify("case", write_case(path, keys), "--backend", "cpu", "--json")
    assert (ran.status, ran.json["verdict"]) == (0, "pass")

    weights = read_matrix(path)
    problem, graph = walk(weights), nx.from_scipy_sparse_array(weights, create_using=nx.DiGraph)
    assert verdict(problem, leaked(ranks(graph), weights)) == "fail"
    assert verdict(problem, leaked(ranks(graph, tol=1e-17, max_iter=1000), weights)) == "pass"
