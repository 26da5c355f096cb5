"""Each step of a cone in Arb, mpmath and decimals."""

import itertools
import math
from fractions import Fraction

import mpmath
import numpy as np
import pytest

from tests.support.written_graphs import SYSTEMS, WrittenGraph, assert_exactly, quarters
from verify.graph.nodes import FUNCTIONS, PRIMITIVES

INF, NAN = math.inf, math.nan
every_system = pytest.mark.parametrize("system", SYSTEMS)
intervals = pytest.mark.parametrize("system", ["arb", "decimals"])


def _convolved(x, w, y, stride, padding, dilation, groups):
    """All three results, from the definition."""
    found = {"x": np.zeros_like(x), "w": np.zeros_like(w), "y": np.zeros_like(y)}
    for (n, o, *p), (c, *k) in itertools.product(np.ndindex(y.shape), np.ndindex(w.shape[1:])):
        q = np.multiply(p, stride) - padding + np.multiply(k, dilation)
        if ((q >= 0) & (q < x.shape[2:])).all():
            at_x = (n, o // (len(w) // groups) * w.shape[1] + c, *q)
            at_w, at_y = (o, c, *k), (n, o, *p)
            found["y"][at_y] += x[at_x] * w[at_w]
            found["x"][at_x] += w[at_w] * y[at_y]
            found["w"][at_w] += x[at_x] * y[at_y]
    return found


def _exact_cases():
    """A primitive, its operands and options, and its value."""
    x, row, column = quarters(3, 4, 5), quarters(5), quarters(4, 1)
    odd = np.array([-INF, -2.5, 0.0, 0.5, 1.5, INF, NAN])
    with np.errstate(all="ignore"):
        for name in ("add", "multiply", "maximum", "less", "equal"):
            yield name, (x, column), (), getattr(np, name)(x, column)
            yield name, (odd, odd[:, None]), (), getattr(np, name)(odd, odd[:, None])
        divisors = np.array([[-INF], [-2.0], [0.25], [INF], [NAN]])
        yield "divide", (odd, divisors), (), odd / divisors
        yield "divide", ([0.0, NAN], [0.0]), (), np.array([NAN, NAN])
        for name in ("abs", "isnan", "floor", "rint"):
            yield name, (odd,), (), getattr(np, name)(odd)
        for name, at in ("log", [-1, 0, 1]), ("log1p", [-2, -1, 0]), ("sqrt", [0, 6.25]):
            yield name, ([*at, -INF, INF, NAN],), (), getattr(np, name)([*at, -INF, INF, NAN])
        for name in ("exp", "expm1", "tanh", "sin", "cos"):
            yield name, ([-INF, 0, INF, NAN],), (), getattr(np, name)([-INF, 0, INF, NAN])
        masked = np.array([[1, -INF, 2], [INF, 1, -INF], [NAN, 1, INF], [3, 3, 1]])
        for data, axes in (x, (0, 2)), (x, (1,)), (masked, (1,)):
            yield "sum", (data,), axes, data.sum(axes, keepdims=True)
            yield "max", (data,), axes, data.max(axes, keepdims=True)
            yield "is_max", (data,), axes, data == data.max(axes, keepdims=True)
            yield "cumsum", (data,), axes[:1], data.cumsum(axes[0])
            yield "sort", (data,), (), np.sort(data)
            yield "argsort", (data,), (True,), np.argsort(data, kind="stable")
        yield "matmul", (masked, x[0, :3]), (None,), (masked[..., None] * x[0, :3]).sum(1)
    yield "sigmoid", ([-INF, 0, INF],), (), np.array([0, 0.5, 1])
    yield "erf", ([-INF, 0, INF],), (), np.array([-1, 0, 1])
    yield "negate", (odd,), (), -odd
    yield "cast", (x,), (), x
    yield "shift", (odd,), (), np.where(np.isfinite(odd), odd, 0)
    yield "where", (odd[:, None, None], row, column), (), np.where(odd[:, None, None], row, column)
    yield "view", (x,), (6, 2, 20, 0), np.broadcast_to(x[:, 1, 1::2].T[..., None], (2, 3, 2))
    yield "view", (x,), (7,), x[0, 1, 2]

    updated, parts = x.copy(), (quarters(2, 3), quarters(4), quarters(2, 3, seed=1), 8.0)
    updated[1:, 2, ::2], updated[2, ::-1, 0] = parts[:2]
    updated.flat[[1, 3, 5, 4, 6, 8]], updated[0, 3, 3] = parts[2].ravel(), parts[3]
    yield "update", (x, *parts), ((30, 20, 2), (55, -5), (1, 3, 2), (18,)), updated

    index = np.random.default_rng(1).integers(4, size=(3, 6, 1))
    yield "gather", (x, index), (1,), np.take_along_axis(x, index, 1)
    yield "gather", (x[:1], index), (1,), np.take_along_axis(x[:1], index, 1)
    terms, scattered = quarters(3, 6, 5), np.zeros((3, 4, 5))
    for i, j in np.ndindex(3, 6):
        scattered[i, index[i, j, 0]] += terms[i, j]
    yield "scatter_add", (index, terms), (1,), scattered
    yield "scatter_add", (row, index, terms), (1,), scattered + row
    other = quarters(1, 5, 2)
    yield "matmul", (x, other, column), (None,), x @ other + column

    for shapes, tie in (
        (((2, 4, 7), (6, 2, 3), (2, 6, 3)), ((2,), (1,), (2,), 2)),
        (((1, 2, 4, 5), (3, 2, 2, 3), (1, 3, 7, 1)), ((1, 3), (2, 0), (1, 1), 1)),
    ):
        arrays = {name: quarters(*shape) for name, shape in zip("xwy", shapes, strict=True)}
        for result, due in _convolved(*arrays.values(), *tie).items():
            operands = [own for name, own in arrays.items() if name != result]
            yield "convolution", (*operands, 0.5), (None, result, *tie), due + 0.5


EXACT_CASES = list(_exact_cases())


def test_every_primitive_has_a_case():
    assert {case[0] for case in EXACT_CASES} == PRIMITIVES.keys() - {"input", "constant"}


@every_system
@pytest.mark.parametrize("case", EXACT_CASES, ids=lambda case: case[0])
def test_exact_operands_give_numpys_result_exactly(system, case):
    primitive, operands, options, expected = case
    graph = WrittenGraph()
    graph(primitive, *operands, shape=np.shape(expected), options=options)
    assert_exactly(graph.results(system), expected)


@every_system
@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_is_enclosed_tightly(system, name):
    sizes = [5e-324, 1e-45, 1e-30, 1e-9, 0.3, 0.99, 1.0, math.pi, 9.99, 10.0, 40.0, 700.0]
    sizes += [1e22] if name in ("sin", "cos", "log", "log1p", "sqrt", "tanh", "erf") else []
    least = {"log": 0, "sqrt": 0, "log1p": -1}.get(name, -INF)
    points = [x for size in sizes for x in (size, -size) if x > least]
    graph = WrittenGraph()
    graph(name, points)
    for x, (low, high) in zip(points, graph.results(system), strict=True):
        with mpmath.workprec(3000):
            truth = Fraction(*mpmath.libmp.to_rational(getattr(mpmath, name)(x)._mpf_))
        slack = abs(truth) / 2**370 if system == "mpmath" else 0
        assert low - slack <= truth <= high + slack, x
        assert high - low <= abs(truth) / 10**38, x


@intervals
def test_arithmetic_on_intervals_holds_the_rationals(system):
    a, b = np.random.default_rng(2).standard_normal((2, 40))
    a[:3] = 0.3
    graph = WrittenGraph()
    top = graph("multiply", graph("add", graph.fuzzy(a), -0.3), graph.fuzzy(b))
    graph("divide", top, graph("negate", graph.fuzzy(a[::-1])))
    for x, y, z, (low, high) in zip(a, b, a[::-1], graph.results(system), strict=True):
        assert low <= (Fraction(x) - Fraction(0.3)) * Fraction(y) / -Fraction(z) <= high
        assert 0 < high - low < 1e-70


@every_system
@pytest.mark.parametrize("mask", [-INF, -3.4e38, -1.7e308])
def test_a_mask_vanishes_through_exp(system, mask):
    graph = WrittenGraph()
    graph("exp", graph("add", graph.fuzzy([0.3]), mask))
    ((low, high),) = graph.results(system)
    assert low <= 0 <= high <= (0 if mask == -INF else Fraction(1, 10**1000))


@every_system
def test_a_vast_number_is_unknown_and_takes_no_time(system):
    graph = WrittenGraph()
    graph("floor", graph("exp", graph("exp", graph("exp", [800.0]))))
    assert graph.results(system) == [None]


@intervals
@pytest.mark.parametrize(
    ("primitive", "others", "ends"),
    [
        ("less", [3.0], (0, 1)),
        ("equal", [3.0], (0, 1)),
        ("floor", [], (2, 3)),
        ("where", [5.0, 6.0], (5, 5)),
        ("rint", [], (3, 3)),
    ],
)
def test_a_step_in_doubt_gives_both_ways(system, primitive, others, ends):
    graph = WrittenGraph()
    graph(primitive, graph.fuzzy([3.0]), *others)
    ((low, high),) = graph.results(system)
    assert (math.ceil(low), math.floor(high)) == ends


@intervals
def test_a_ball_around_zero(system):
    def of(primitive, *before, after=()):
        graph = WrittenGraph()
        graph(primitive, *before, graph("add", graph.fuzzy([3.0]), -3.0), *after)
        return graph.results(system)[0]

    low, high = of("sqrt")
    assert -1e-40 < low <= 0 < high < 1e-35
    low, high = of("where", after=(5.0, 6.0))
    assert (math.ceil(low), math.floor(high)) == (5, 6)
    assert [of("log"), of("divide", 1.0), of("multiply", INF)] == [None] * 3


@intervals
def test_an_order_is_open_only_where_intervals_overlap(system):
    def of(primitive, options, then=lambda *_: None):
        graph = WrittenGraph()
        then(graph, graph(primitive, graph.fuzzy([[3, 1, 3, 2], [1, 5, 2, 4]]), options=options))
        return [(math.ceil(low), math.floor(high)) for low, high in graph.results(system)]

    def gathered(graph, order):
        graph("gather", [[10, 20, 30, 40]], order, options=(1,))

    def scattered(graph, order):
        graph("scatter_add", order, [[1, 2, 4, 8]] * 2, options=(1,))

    def points(*numbers):
        return [(n, n) for n in numbers]

    assert of("is_max", (1,)) == [(0, 1), (0, 0), (0, 1), *points(0, 0, 1, 0, 0)]
    assert of("sort", ()) == points(1, 2, 3, 3, 1, 2, 4, 5)
    assert of("argsort", (True,)) == [*points(1, 3), (0, 2), (0, 2), *points(0, 2, 3, 1)]
    assert of("argsort", (True,), gathered)[:4] == [*points(20, 40), (10, 30), (10, 30)]
    assert of("argsort", (True,), scattered) == [(0, 12), (1, 13), (0, 12), *points(2, 1, 8, 2, 4)]
