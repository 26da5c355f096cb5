"""PyGSP's filters on trial, with their conventions."""

import numpy as np
import pygsp
import pytest
import scipy.special
from pygsp.filters.approximations import compute_cheby_coeff
from scipy.sparse import csgraph
from scipy.sparse.linalg import expm_multiply

from tests.support.files import read_matrix
from tests.support.graphs import W, X, heat, passed_case, seed_lanczos, verdict
from verify import Filter, check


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


@pytest.mark.long
def test_heat_on_the_roads_of_minnesota(verify, data):
    keys = "transform = 'normalized-laplacian'\nfunction = 'exp'\nt = '-10'\ntruncation = '1e-16'"
    path = data / "matrices/minnesota.mat"
    plan = passed_case(verify, path, keys)["plan"]
    assert plan["degree"] <= 32
    assert plan["truncation"] <= 1e-16

    weights, x = read_matrix(path), np.random.default_rng(1).normal(size=(2642, 4))
    problem, graph = heat(weights, -10, x=x), pygsp.graphs.Graph(weights, "normalized")
    graph.estimate_lmax("bounds")
    assert verdict(problem, expm_multiply(-10 * csgraph.laplacian(weights, True), x)) == "pass"
    assert verdict(problem, pygsp.filters.Heat(graph, 20).filter(x)) == "pass"
