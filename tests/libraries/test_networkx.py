"""NetworkX's PageRank on trial, with its conventions."""

from pathlib import Path

import networkx as nx
import numpy as np
import pytest

from tests.support.files import read_matrix
from tests.support.graphs import ACCEPT, KARATE, W, passed_case, verdict
from verify import Filter, check

ALPHA = 0.85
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
    assert verdict(walk(weights, accept=None), y) == "fail"
    assert verdict(walk(weights), exact) == "pass"
    assert verdict(walk(weights), leaked(ranks(graph, tol=1e-13 / 2000), weights)) == "pass"


@pytest.mark.long
def test_pagerank_of_an_email_network(verify, data):
    keys = "transform = 'random-walk'\nfunction = 'resolvent'\nalpha = '0.85'"
    path = data / "matrices/email-Eu-core.csv"
    passed_case(verify, path, keys)

    weights = read_matrix(path)
    problem, graph = walk(weights), nx.from_scipy_sparse_array(weights, create_using=nx.DiGraph)
    assert verdict(problem, leaked(ranks(graph), weights)) == "fail"
    assert verdict(problem, leaked(ranks(graph, tol=1e-17, max_iter=1000), weights)) == "pass"
