"""The steps of a cone in Arb, mpmath and decimals, and the audit that rests on them."""

import itertools
import math
from fractions import Fraction

import mpmath
import numpy as np
import pytest

from verify.errors import DefectError
from verify.graph.audit import Auditor
from verify.graph.audit_cones import taken
from verify.graph.audit_numbers import ArbBalls, MpmathPoints
from verify.graph.interpreter import enclose
from verify.graph.nodes import FUNCTIONS, PRIMITIVES, Graph, Node
from verify.numerics.precise import arb_precision
from verify.replay.reference.cones import Cones
from verify.replay.reference.decimals import Decimals
from verify.replay.reference.steps import number
from verify.replay.reference.values import Values

INF, NAN = math.inf, math.nan
SYSTEMS = {"arb": ArbBalls, "mpmath": MpmathPoints, "decimals": Decimals}
every_system = pytest.mark.parametrize("system", SYSTEMS)
intervals = pytest.mark.parametrize("system", ["arb", "decimals"])


class Sketch:
    """A graph written by hand. An operand that is no node's number becomes an input."""

    def __init__(self):
        self.graph = Graph([], {}, [])

    def leaf(self, data):
        self.graph.data[len(self.graph.nodes)] = data = np.asarray(data, float)
        self.graph.nodes.append(Node("input", (), data.shape, "float64", ("x",)))
        return len(self.graph.nodes) - 1

    def __call__(self, primitive, *operands, shape=None, options=()):
        operands = tuple(x if type(x) is int else self.leaf(x) for x in operands)
        if shape is None:
            shape = np.broadcast_shapes(*(self.graph.nodes[n].shape for n in operands))
        self.graph.nodes.append(Node(primitive, operands, shape, "float64", options))
        return len(self.graph.nodes) - 1

    def fuzzy(self, data):
        """The same numbers, as intervals that are not points."""
        return self("multiply", self("divide", data, 7.0), 7.0)

    def results(self, system):
        """Of the last node: for each element a span, an infinity or NaN, or None."""
        graph, numbers, last = self.graph, SYSTEMS[system](), len(self.graph.nodes) - 1

        def read(node, flats):
            return [
                number(numbers, x) for x in taken(graph.data[node], graph.nodes[node].shape, flats)
            ]

        def indices(_node, _flats, slots):
            values.run(cones.steps)
            return list(map(values.span, slots))

        values, cones = Values(numbers, read), Cones(graph.nodes.__getitem__, indices, {}, 10**7)
        flats = list(range(graph.nodes[last].size))
        with arb_precision(256):
            for batch in np.array_split(np.random.default_rng(0).permutation(flats), 3):
                assert cones.fits(last, batch.tolist())
            values.run(cones.steps)
            slots = (cones.reached[last][flat] for flat in flats)
            return [x if type(x := values.slots[s]) is float else values.span(s) for s in slots]

    def auditor(self, cpu, spoil=lambda value: value):
        def balls(graph):
            return [spoil(value) for value in enclose(graph, cpu)]

        return Auditor(self.graph, len(self.graph.nodes) - 1, balls)


def assert_exactly(found, expected):
    expected = np.ravel(expected).astype(float).tolist()
    assert list(map(str, found)) == [
        str((Fraction(x), Fraction(x)) if math.isfinite(x) else x) for x in expected
    ]


def quarters(*shape, seed=0):
    """Their sums and products are exact in binary64, so NumPy gives the truth."""
    return np.random.default_rng([seed, *shape]).integers(-9, 10, shape) / 4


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
    sketch = Sketch()
    sketch(primitive, *operands, shape=np.shape(expected), options=options)
    assert_exactly(sketch.results(system), expected)


@every_system
@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_is_enclosed_tightly(system, name):
    sizes = [5e-324, 1e-45, 1e-30, 1e-9, 0.3, 0.99, 1.0, math.pi, 9.99, 10.0, 40.0, 700.0]
    sizes += [1e22] if name in ("sin", "cos", "log", "log1p", "sqrt", "tanh", "erf") else []
    least = {"log": 0, "sqrt": 0, "log1p": -1}.get(name, -INF)
    points = [x for size in sizes for x in (size, -size) if x > least]
    sketch = Sketch()
    sketch(name, points)
    for x, (low, high) in zip(points, sketch.results(system), strict=True):
        with mpmath.workprec(3000):
            truth = Fraction(*mpmath.libmp.to_rational(getattr(mpmath, name)(x)._mpf_))
        slack = abs(truth) / 2**370 if system == "mpmath" else 0
        assert low - slack <= truth <= high + slack, x
        assert high - low <= abs(truth) / 10**38, x


@intervals
def test_arithmetic_on_intervals_holds_the_rationals(system):
    a, b = np.random.default_rng(2).standard_normal((2, 40))
    a[:3] = 0.3
    sketch = Sketch()
    top = sketch("multiply", sketch("add", sketch.fuzzy(a), -0.3), sketch.fuzzy(b))
    sketch("divide", top, sketch("negate", sketch.fuzzy(a[::-1])))
    for x, y, z, (low, high) in zip(a, b, a[::-1], sketch.results(system), strict=True):
        assert low <= (Fraction(x) - Fraction(0.3)) * Fraction(y) / -Fraction(z) <= high
        assert 0 < high - low < 1e-70


@every_system
@pytest.mark.parametrize("mask", [-INF, -3.4e38, -1.7e308])
def test_a_mask_vanishes_through_exp(system, mask):
    sketch = Sketch()
    sketch("exp", sketch("add", sketch.fuzzy([0.3]), mask))
    ((low, high),) = sketch.results(system)
    assert low <= 0 <= high <= (0 if mask == -INF else Fraction(1, 10**1000))


@every_system
def test_a_vast_number_is_unknown_and_takes_no_time(system):
    sketch = Sketch()
    sketch("floor", sketch("exp", sketch("exp", sketch("exp", [800.0]))))
    assert sketch.results(system) == [None]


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
    sketch = Sketch()
    sketch(primitive, sketch.fuzzy([3.0]), *others)
    ((low, high),) = sketch.results(system)
    assert (math.ceil(low), math.floor(high)) == ends


@intervals
def test_a_ball_around_zero(system):
    def of(primitive, *before, after=()):
        sketch = Sketch()
        sketch(primitive, *before, sketch("add", sketch.fuzzy([3.0]), -3.0), *after)
        return sketch.results(system)[0]

    low, high = of("sqrt")
    assert -1e-40 < low <= 0 < high < 1e-35
    low, high = of("where", after=(5.0, 6.0))
    assert (math.ceil(low), math.floor(high)) == (5, 6)
    assert [of("log"), of("divide", 1.0), of("multiply", INF)] == [None] * 3


@intervals
def test_an_order_is_open_only_where_intervals_overlap(system):
    def of(primitive, options, then=lambda *_: None):
        sketch = Sketch()
        then(sketch, sketch(primitive, sketch.fuzzy([[3, 1, 3, 2], [1, 5, 2, 4]]), options=options))
        return [(math.ceil(low), math.floor(high)) for low, high in sketch.results(system)]

    def gathered(sketch, order):
        sketch("gather", [[10, 20, 30, 40]], order, options=(1,))

    def scattered(sketch, order):
        sketch("scatter_add", order, [[1, 2, 4, 8]] * 2, options=(1,))

    def points(*numbers):
        return [(n, n) for n in numbers]

    assert of("is_max", (1,)) == [(0, 1), (0, 0), (0, 1), *points(0, 0, 1, 0, 0)]
    assert of("sort", ()) == points(1, 2, 3, 3, 1, 2, 4, 5)
    assert of("argsort", (True,)) == [*points(1, 3), (0, 2), (0, 2), *points(0, 2, 3, 1)]
    assert of("argsort", (True,), gathered)[:4] == [*points(20, 40), (10, 30), (10, 30)]
    assert of("argsort", (True,), scattered) == [(0, 12), (1, 13), (0, 12), *points(2, 1, 8, 2, 4)]


def _softmax_of_product(height=6, length=40, width=30):
    """Then times a second matrix, as in attention. Returns NumPy's result too."""
    generator, sketch = np.random.default_rng(3), Sketch()
    a, b, c = (
        generator.standard_normal(s) for s in ((height, length), (length, width), (width, 5))
    )
    scores = sketch("matmul", a, b, shape=(height, width), options=(None,))
    top = sketch("shift", sketch("max", scores, shape=(height, 1), options=(1,)))
    terms = sketch("exp", sketch("add", scores, sketch("negate", top)))
    shares = sketch("divide", terms, sketch("sum", terms, shape=(height, 1), options=(1,)))
    sketch("matmul", shares, c, shape=(height, 5), options=(None,))
    weights = np.exp(a @ b)
    return sketch, weights / weights.sum(1, keepdims=True) @ c


def assert_near(found, expected):
    np.testing.assert_allclose(np.array(found.bounds, float).mean(-1), expected, rtol=1e-10)


def test_whole_cones_need_no_enclosure(cpu):
    sketch, expected = _softmax_of_product()
    found = sketch.auditor(cpu, pytest.fail).audit([0, 5], [1, 2, 4], 10**7)
    assert_near(found, expected[np.ix_([0, 5], [1, 2, 4])])
    assert (found.cut, found.mpmath_rows) == (None, 2)
    assert found.proved_bits > 360
    assert 0 < found.window_difference < 1e-65


def test_the_sample_shrinks_with_the_budget_and_keeps_the_first(cpu):
    sketch, expected = _softmax_of_product()
    rows, columns, sizes = [4, 0, 5, 1, 2, 3], [3, 0, 4, 1, 2], []
    for budget in (10**7, 500_000, 100):
        auditor = sketch.auditor(cpu)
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
    sketch, _ = _softmax_of_product(length=400)
    ((truth,),), depths = sketch.auditor(cpu).audit([2], [3], 10**7).bounds, set()
    for budget in (5000, 8000, 12_000, 18_000, 25_000, 100_000):
        found = sketch.auditor(cpu).audit([2], [3], budget)
        (((low, high),),) = found.bounds
        assert low < truth[0] <= truth[1] < high
        assert 20 < found.proved_bits < 53
        assert found.cut.levels[0] == 1
        assert len(found.cut.levels) == found.cut.depth + 1
        depths.add(found.cut.depth)
    assert len(depths) >= 3


def test_a_cut_cone_takes_its_indices_from_the_enclosure(cpu):
    generator, sketch = np.random.default_rng(4), Sketch()
    a, b, table = (generator.standard_normal(s) for s in ((2, 900), (900, 9), (2, 9)))
    scores = sketch("matmul", a, b, shape=(2, 9), options=(None,))
    order = sketch("argsort", scores, options=(True,))
    sketch("exp", sketch("gather", table, order, options=(1,)))
    for budget, is_cut in (10**7, False), (20_000, True):
        found = sketch.auditor(cpu).audit([1], [0, 8], budget)
        assert_near(found, [np.exp(table[1, np.argsort(a[1] @ b)[[0, 8]]])])
        assert bool(found.cut) == is_cut


def test_a_deep_graph_needs_no_recursion(cpu):
    sketch = Sketch()
    total, table = sketch.leaf([0.0]), sketch.leaf([1.0, 2.0, 0.0])
    for _ in range(3001):
        total = sketch("gather", table, total, shape=(1,), options=(0,))
    assert sketch.auditor(cpu, pytest.fail).audit([0], [0], 10**7).bounds == [[(1, 1)]]


def test_an_update_may_have_thousands_of_parts(cpu):
    sketch, data = Sketch(), quarters(4096, 3)
    places = tuple((step, 4096) for step in range(4096))
    sketch("update", np.zeros((3, 4096)), *data, shape=(3, 4096), options=places)
    found = sketch.auditor(cpu, pytest.fail).audit([0, 2], [0, 77, 4095], 10**7)
    assert_exactly(itertools.chain(*found.bounds), data[[0, 77, 4095]].T[[0, 2]])


def test_a_truth_that_is_not_finite_counts_as_zero(cpu):
    sketch = Sketch()
    sketch("log", [-1.0, 0.0, INF])
    assert sketch.auditor(cpu).audit([0], [0, 1, 2], 10**7).bounds == [[(0, 0)] * 3]


def test_mpmath_catches_a_defect_in_arb(cpu, monkeypatch):
    sketch, _ = _softmax_of_product()
    plain = ArbBalls.sum
    monkeypatch.setattr(ArbBalls, "sum", lambda self, terms: plain(self, [*terms, 2.0**-200]))
    with pytest.raises(DefectError, match="Arb and mpmath"):
        sketch.auditor(cpu).audit([0], [0], 10**7)
