"""The audit of a graph: its sample, its cuts and its cross-check."""

import itertools
import math

import numpy as np
import pytest

from tests.support.written_graphs import WrittenGraph, assert_exactly, quarters
from verify.errors import DefectError
from verify.graph.audit_numbers import ArbBalls


def _softmax_of_product(height=6, length=40, width=30):
    """Then times a second matrix, as in attention. Returns NumPy's result too."""
    generator, graph = np.random.default_rng(3), WrittenGraph()
    a, b, c = (
        generator.standard_normal(s) for s in ((height, length), (length, width), (width, 5))
    )
    scores = graph("matmul", a, b, shape=(height, width), options=(None,))
    top = graph("shift", graph("max", scores, shape=(height, 1), options=(1,)))
    terms = graph("exp", graph("add", scores, graph("negate", top)))
    shares = graph("divide", terms, graph("sum", terms, shape=(height, 1), options=(1,)))
    graph("matmul", shares, c, shape=(height, 5), options=(None,))
    weights = np.exp(a @ b)
    return graph, weights / weights.sum(1, keepdims=True) @ c


def assert_near(found, expected):
    np.testing.assert_allclose(np.array(found.bounds, float).mean(-1), expected, rtol=1e-10)


def test_whole_cones_need_no_enclosure(cpu):
    graph, expected = _softmax_of_product()
    found = graph.auditor(cpu, pytest.fail).audit([0, 5], [1, 2, 4], 10**7)
    assert_near(found, expected[np.ix_([0, 5], [1, 2, 4])])
    assert (found.cut, found.mpmath_rows) == (None, 2)
    assert found.proved_bits > 360
    assert 0 < found.window_difference < 1e-65


def test_the_sample_shrinks_with_the_budget_and_keeps_the_first(cpu):
    graph, expected = _softmax_of_product()
    rows, columns, sizes = [4, 0, 5, 1, 2, 3], [3, 0, 4, 1, 2], []
    for budget in (10**7, 500_000, 100):
        auditor = graph.auditor(cpu)
        kept_rows, kept_columns = auditor.affordable(rows, columns, budget)
        assert (kept_rows, kept_columns) == (rows[: len(kept_rows)], columns[: len(kept_columns)])
        sizes.append(len(kept_rows) * len(kept_columns))
        found = auditor.audit(kept_rows, kept_columns, budget)
        if budget > 100:
            assert_near(found, expected[np.ix_(kept_rows, kept_columns)])
    assert 30 == sizes[0] > sizes[1] > sizes[2] == 1
    assert (found.cut.depth, found.proved_bits, found.mpmath_rows) == (0, 0, 0)


def test_a_cut_cone_holds_the_truth_at_every_depth(cpu):
    """At some depths the cut lies after the shift on one path, and before it on another."""
    graph, _ = _softmax_of_product(length=400)
    ((truth,),), depths = graph.auditor(cpu).audit([2], [3], 10**7).bounds, set()
    for budget in (5000, 8000, 12_000, 18_000, 25_000, 100_000):
        found = graph.auditor(cpu).audit([2], [3], budget)
        (((low, high),),) = found.bounds
        assert low < truth[0] <= truth[1] < high
        assert 20 < found.proved_bits < 53
        assert found.cut.levels[0] == 1
        assert len(found.cut.levels) == found.cut.depth + 1
        depths.add(found.cut.depth)
    assert len(depths) >= 3


def test_a_cut_cone_takes_its_indices_from_the_enclosure(cpu):
    generator, graph = np.random.default_rng(4), WrittenGraph()
    a, b, table = (generator.standard_normal(s) for s in ((2, 900), (900, 9), (2, 9)))
    scores = graph("matmul", a, b, shape=(2, 9), options=(None,))
    order = graph("argsort", scores, options=(True,))
    graph("exp", graph("gather", table, order, options=(1,)))
    for budget, is_cut in (10**7, False), (20_000, True):
        found = graph.auditor(cpu).audit([1], [0, 8], budget)
        assert_near(found, [np.exp(table[1, np.argsort(a[1] @ b)[[0, 8]]])])
        assert bool(found.cut) == is_cut


def test_a_deep_graph_needs_no_recursion(cpu):
    graph = WrittenGraph()
    total, table = graph.leaf([0.0]), graph.leaf([1.0, 2.0, 0.0])
    for _ in range(3001):
        total = graph("gather", table, total, shape=(1,), options=(0,))
    assert graph.auditor(cpu, pytest.fail).audit([0], [0], 10**7).bounds == [[(1, 1)]]


def test_an_update_may_have_thousands_of_parts(cpu):
    graph, data = WrittenGraph(), quarters(4096, 3)
    places = tuple((step, 4096) for step in range(4096))
    graph("update", np.zeros((3, 4096)), *data, shape=(3, 4096), options=places)
    found = graph.auditor(cpu, pytest.fail).audit([0, 2], [0, 77, 4095], 10**7)
    assert_exactly(itertools.chain(*found.bounds), data[[0, 77, 4095]].T[[0, 2]])


def test_a_truth_that_is_not_finite_counts_as_zero(cpu):
    graph = WrittenGraph()
    graph("log", [-1.0, 0.0, math.inf])
    assert graph.auditor(cpu).audit([0], [0, 1, 2], 10**7).bounds == [[(0, 0)] * 3]


def test_mpmath_catches_a_defect_in_arb(cpu, monkeypatch):
    graph, _ = _softmax_of_product()
    plain = ArbBalls.sum
    monkeypatch.setattr(ArbBalls, "sum", lambda self, terms: plain(self, [*terms, 2.0**-200]))
    with pytest.raises(DefectError, match="Arb and mpmath"):
        graph.auditor(cpu).audit([0], [0], 10**7)


def test_a_ball_that_is_finer_than_its_precision_is_no_defect(cpu):
    """Arb has erf within 2^-375 of -1 here, and mpmath rounds it at 2^-384."""
    graph, x = WrittenGraph(), -np.arange(16.0, 16.3, 1 / 256)[None]
    graph("add", graph("erf", x), np.ones_like(x))
    found = graph.auditor(cpu).audit([0], list(range(x.size)), 10**7)
    for (low, high), own in zip(found.bounds[0], x[0], strict=True):
        assert low <= math.erfc(-own) * (1 + 1e-12) and math.erfc(-own) * (1 - 1e-12) <= high
