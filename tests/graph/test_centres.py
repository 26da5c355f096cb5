"""Centres in one word and in two, against exact rationals and Arb."""

import math
import operator
from fractions import Fraction

import numpy as np
import pytest
from flint import arb, ctx

from tests.support.exact import fractions
from verify.graph import nodes, one_word, two_word_functions, two_word_loops, two_words
from verify.graph.one_word import FLOOR, Centre, Sum
from verify.numerics.arrays import beside, block_size, host
from verify.numerics.outward import ETA, LARGEST, TINY

OPERATORS = {"add": operator.add, "multiply": operator.mul, "divide": operator.truediv}
TRUTHS = {name: operator.methodcaller(name) for name in nodes.FUNCTIONS}
TRUTHS["sigmoid"] = lambda x: 1 / (1 + (-x).exp())
EXTREMES = [0, ETA, 3 * ETA, TINY, FLOOR, 2.0**-500, 1, 3, 2.0**512, 2.0**997, LARGEST]
EXTREMES += [3 * 2.0**970, math.nextafter(2.0**512, 0), 1 / 3]


@pytest.fixture(autouse=True)
def _quiet_and_precise():
    with np.errstate(all="ignore"), ctx.workprec(400):
        yield


@pytest.fixture(
    params=[(one_word, False), (two_words, False), (two_words, True)], ids=["1", "2", "2+low"]
)
def engine(request, backend):
    return Engine(*request.param, backend)


@pytest.fixture
def two(backend):
    return Engine(two_words, True, backend)


class Engine:
    """Runs a module's functions on a backend, with centres and results on the host."""

    def __init__(self, module, has_low, backend):
        self.module, self.has_low, self.backend = module, has_low, backend
        self.random = np.random.default_rng(7)

    def pick(self, one, two):
        return one if self.module is one_word else two

    def spread(self, shape, least, most):
        sizes = np.ldexp(self.random.uniform(1, 2, shape), self.random.integers(least, most, shape))
        return sizes * self.random.choice([-1, 1], shape)

    def centre(self, high):
        """With second words, if they are under test: none, tiny, ordinary, and half an ulp."""
        high = np.asarray(high, dtype=float)
        if not self.has_low:
            return Centre(high)
        share = self.random.uniform(-1, 1, high.shape)
        share = np.choose(
            self.random.integers(5, size=high.shape),
            [0, share * 1e-20, share, share, np.sign(share)],
        )
        return Centre(
            high, np.trunc(share * 2**52) * 2.0**-53 * ulp(high) * (ulp(high) > 2**53 * ETA)
        )

    def upload(self, x):
        return Centre(*(None if word is None else self.backend.upload(word) for word in x))

    def result(self, rounded):
        (high, low), error = rounded
        high, error = host(high), host(error)
        low = np.zeros_like(high) if low is None else host(low)
        assert high.shape == low.shape == error.shape
        assert (2 * np.abs(low) <= ulp(high)).all()
        return Centre(high, low), error

    def binary(self, name, a, b):
        return self.result(getattr(self.module, name)(self.upload(a), self.upload(b)))

    def function(self, name, x):
        return self.result(self.module.function(name, self.upload(x)))

    def total(self, form, operands):
        """The result, with the exact sum and the mass."""
        sizes = form.apply(*(np.abs(exact(x)) for x in operands))
        mass = np.frompyfunc(above, 1, 1)(sizes).astype(float)
        rounded = self.module.total(
            form, list(map(self.upload, operands)), self.backend.upload(mass)
        )
        return *self.result(rounded), form.apply(*map(exact, operands)), mass


def ulp(x):
    return np.frompyfunc(lambda v: math.ulp(v) if math.isfinite(v) else 0, 1, 1)(x).astype(float)


def above(value):
    return math.inf if value >= LARGEST else value and math.nextafter(float(value), math.inf)


def exact(x):
    return fractions(x.high) + (0 if x.low is None else fractions(x.low))


def assert_encloses(centre, error, truth):
    for high, low, bound, value in zip(*map(np.ravel, (*centre, error, truth)), strict=True):
        if math.isfinite(high):
            assert abs(Fraction(high) + Fraction(low) - value) <= float(bound), (high, low, bound)
        else:
            assert abs(value) > LARGEST * (1 - 2.0**-50)
            assert high == (math.inf if value > 0 else -math.inf)


def neighbours(points):
    points = np.asarray(points, dtype=float)
    return np.concatenate([np.nextafter(points, -LARGEST), points, np.nextafter(points, LARGEST)])


def signed(points):
    return np.concatenate([points, np.negative(points)])


@pytest.mark.parametrize("name", OPERATORS)
def test_arithmetic_is_enclosed_tightly(engine, name):
    a, b = engine.spread(900, -60, 60), engine.spread(900, -60, 60)
    b[:300] = -a[:300] * (1 + engine.random.integers(-3, 4, 300) * 2.0**-52)  # These cancel.
    a, b = engine.centre(a), engine.centre(b)
    centre, error = engine.binary(name, a, b)
    assert_encloses(centre, error, OPERATORS[name](exact(a), exact(b)))
    assert (error <= engine.pick(2.0**-52, 2.0**-101) * np.abs(centre.high)).all()


@pytest.mark.parametrize("name", OPERATORS)
def test_arithmetic_is_enclosed_at_the_ends_of_the_range(engine, name):
    values = np.concatenate(
        [signed(EXTREMES), engine.spread(20, -1074, 1023), engine.spread(8, -1030, -940)]
    )
    a = engine.centre(values[:, None])
    b = engine.centre(values[values != 0] if name == "divide" else values)
    centre, error = engine.binary(name, a, b)
    assert_encloses(centre, error, OPERATORS[name](exact(a), exact(b)))
    is_finite = np.isfinite(centre.high)
    scale = np.maximum(np.abs(a.high), np.abs(b.high)) if name == "add" else np.abs(centre.high)
    assert (error <= 2.0**-50 * scale + 2 * FLOOR)[is_finite].all()


@pytest.mark.parametrize("name", OPERATORS)
def test_only_one_operand_has_a_second_word(two, name):
    a, b = two.centre(two.spread(200, -9, 9)), Centre(two.spread(200, -9, 9))
    for x, y in ((a, b), (b, a)):
        centre, error = two.binary(name, x, y)
        assert_encloses(centre, error, OPERATORS[name](exact(x), exact(y)))
        assert (error <= 2.0**-101 * np.abs(centre.high)).all()


@pytest.mark.parametrize("name", OPERATORS)
def test_special_operands_follow_ieee(engine, name):
    values = np.append(signed([0.0, 2.0, np.inf]), np.nan)
    a, b = (
        Centre(x, np.zeros_like(x) if engine.has_low else None) for x in (values[:, None], values)
    )
    centre, _ = engine.binary(name, a, b)
    expected = OPERATORS[name](a.high, b.high)
    np.testing.assert_array_equal(centre.high, expected)
    assert (np.signbit(centre.high) == np.signbit(expected))[expected == 0].all()
    assert not centre.low.any()


@pytest.mark.parametrize("name", OPERATORS)
def test_two_words_are_exact_wherever_one_is(two, backend, name):
    values = signed([*EXTREMES, *range(2, 13), 0.375, 2.0**26 - 1, 2.0**-959, 2.0**1000])
    a, b = Centre(values[:, None]), Centre(values[values != 0])
    expected, bound = Engine(one_word, False, backend).binary(name, a, b)
    is_exact = (bound == 0) & np.isfinite(expected.high)
    assert is_exact[np.ix_(values == 12, b.high == 3)].all() and is_exact[values == 0].all()
    for operands in ((a, b), [Centre(x.high, np.zeros_like(x.high)) for x in (a, b)]):
        centre, error = two.binary(name, *operands)
        assert (centre.high == expected.high)[is_exact].all()
        assert not centre.low[is_exact].any() and not error[is_exact].any()


def test_zero_and_masks_cost_nothing(engine):
    x = engine.centre(engine.spread(300, -1074, 1023))
    zero, mask = engine.centre([0.0]), Centre(np.array([float(np.finfo(np.float32).min)]))
    assert not engine.binary("add", x, zero)[1].any()
    assert not engine.binary("multiply", x, zero)[1].any()
    assert not engine.binary("divide", zero, x)[1].any()
    assert (engine.binary("add", x, mask)[1] <= np.abs(x.high)).all()


def arguments(engine, name):
    """Ordinary ones, extreme ones, and those at which a reduction or a table changes its choice."""
    random = engine.random
    cells = (np.append(random.integers(0, 2048, 20), range(0, 110, 6)) + 0.5) / 256
    edges = [*EXTREMES, *cells, 8, 50, 100, 800, math.log(LARGEST), 745.2, 708.4, 2.0**200]
    if name in ("sin", "cos"):
        edges += [k * math.pi / 2 for k in (*range(1, 9), 710, 10**6 + 1, 2**43 + 1)] + [2.0**44]
    elif name in ("log", "log1p", "sqrt"):
        roots = np.sqrt(2.0 ** np.arange(-5, 6))
        edges += [*roots, *(roots - 1), *(1 + cells[20:]), *(1 - cells[20:])]
    else:
        edges += [(k + 0.5) * math.log(2) / d for k in (0, 1, 2, 53, 1023) for d in (1, 2)]
    near_one = 1 + engine.spread(30, -52, -1)
    wide = [engine.spread(60, -1074, 1023), engine.spread(120, -12, 10), engine.spread(40, -70, 60)]
    x = engine.centre(np.concatenate([signed(neighbours(edges)), signed(near_one), *wide]))
    least = {"log": 0, "sqrt": 0, "log1p": -1}.get(name, -math.inf)
    inside = exact(x) > least
    return Centre(*(None if word is None else word[inside] for word in x))


def truth_of(name, x):
    """Arb gives no useful ball for the exponential of a huge number, so monotony stands in."""
    if name in ("exp", "expm1", "sigmoid", "tanh", "erf") and abs(x) > 2000:
        limit = {"exp": (0, None), "expm1": (-1, None), "sigmoid": (0, 1)}.get(name, (-1, 1))[x > 0]
        near = TRUTHS[name](arb(2000 if x > 0 else -2000))
        return near if limit is None else near.union(arb(limit))
    return TRUTHS[name](x)


@pytest.mark.parametrize("name", nodes.FUNCTIONS)
def test_functions_are_enclosed_tightly(engine, name):
    x = arguments(engine, name)
    centre, error = engine.function(name, x)
    lows = np.zeros_like(x.high) if x.low is None else x.low
    for high, low, *value, bound in zip(x.high, lows, *centre, error, strict=True):
        truth = truth_of(name, arb(high) + arb(low))
        if math.isfinite(value[0]):
            distance = abs(arb(value[0]) + arb(value[1]) - truth)
            assert distance <= arb(bound), (high, low)
        else:
            assert value[0] == math.inf and truth > arb(LARGEST), (high, low)
    limit = engine.pick(2.0**-46, 2.0**-81) * np.abs(centre.high) + 2 * FLOOR
    if name in ("sin", "cos"):
        limit += 2.0**-98 * (np.abs(x.high) > 1)
        limit += (np.abs(x.high) >= 2.0**44) * (2.0**-45 + 1.01 * np.minimum(np.abs(lows), 2))
    assert (error <= limit)[np.isfinite(centre.high)].all()


@pytest.mark.parametrize("name", nodes.FUNCTIONS)
def test_special_arguments_follow_ieee(engine, name):
    values = np.append(signed([0.0, 1.0, 2.0, 1e4, LARGEST, np.inf]), np.nan)
    centre, error = engine.function(name, Centre(values))
    expected = one_word.FUNCTIONS[name](values)
    is_exact = values == (1 if name == "log" else 0)
    is_special = is_exact | ~np.isfinite(values) | ~np.isfinite(expected)
    np.testing.assert_array_equal(centre.high[is_special], expected[is_special])
    assert not centre.low[is_special].any() and not error[is_exact].any()


def test_a_second_word_decides_the_domain_of_log1p(two):
    centre, _ = two.function(
        "log1p", Centre(np.full(3, -1.0), np.array([2.0**-60, 0, -(2.0**-60)]))
    )
    np.testing.assert_array_equal(centre.high, [math.log(2.0**-60), -np.inf, np.nan])


def test_roots_of_squares_are_exact_in_two_words(two):
    roots = np.array([1, 8, 0.75, 2.0**26 - 1, 2.0**-537, 2.0**511])
    centre, error = two.function("sqrt", Centre(roots**2))
    assert (centre.high == roots).all() and not centre.low.any() and not error.any()


def test_views_of_several_blocks_give_the_same_as_their_rows(two):
    row = two.upload(two.centre(two.spread(74, -3, 3)))
    row = Centre(row.high[::-2], row.low[::-2])
    shape = (block_size(row.high) // 37 + 2, 37)
    view = Centre(*(np.broadcast_to(word, shape).T for word in row))
    for run in (lambda x: two_words.function("tanh", x), lambda x: two_words.divide(x, x)):
        (whole, error), (part, part_error) = run(view), run(row)
        for found, expected in zip((*whole, error), (*part, part_error), strict=True):
            assert (host(expected) == host(found).T).all()


def test_the_compiled_exponential_has_the_bits_of_the_plain_one(cpu):
    engine = Engine(two_words, True, cpu)
    high = np.append(engine.spread(9000, -60, 10), [0, -745.2, 709.8, -1e300, 1e300, -708.4])
    x = tuple(engine.centre(high))
    for found, due in zip(
        two_word_loops.exp(x), two_word_functions.FUNCTIONS["exp"](x), strict=True
    ):
        assert ((found == due) | (np.abs(found - due) <= 4 * ETA)).all()


def convolve(x, w):
    return sum(x[:, k : k + 38] * w[:, k : k + 1] for k in range(3))


def shuffled(x):
    """A serial sum in an order of its own."""
    order = beside(np.random.default_rng(3).permutation(x.shape[1]), x)
    return x[:, order].cumsum(axis=1)[:, -1]


FORMS = {
    "sum": (Sum(lambda x: x.sum(axis=1, keepdims=True), 300, ((1,),)), [(4, 300)]),
    "serial": (Sum(shuffled, 64, ((1,),)), [(6, 64)]),
    "cumsum": (Sum(lambda x: x.cumsum(axis=0), 40, ((0,),)), [(40, 4)]),
    "running": (Sum(lambda x: x.cumsum(axis=0), 40, ((0,),), True), [(40, 4)]),
    "copy": (Sum(lambda x: x + 0, 1, ((),)), [(5, 8)]),
    "matmul": (Sum(operator.matmul, 32, ((1,), (0,))), [(5, 32), (32, 4)]),
    "long matmul": (Sum(operator.matmul, 512, ((1,), (0,))), [(2, 512), (512, 2)]),
    "convolution": (Sum(convolve, 3, ((1,), (1,))), [(3, 40), (3, 3)]),
}


@pytest.mark.parametrize("kind", ["mixed", "full", "scaled"])
@pytest.mark.parametrize("name", FORMS)
def test_sums_are_enclosed_tightly(engine, name, kind):
    form, shapes = FORMS[name]
    operands = []
    for shape, axes in zip(shapes, form.axes, strict=True):
        x = engine.spread(shape, -2, 1)
        if kind == "full":  # The slices and their sums are as long as they can be.
            x = engine.random.uniform(0.99, 1, shape)
        if kind == "scaled":
            x *= engine.spread([1 if k in axes else n for k, n in enumerate(shape)], -400, 400)
        operands.append(engine.centre(x))
    centre, error, truth, mass = engine.total(form, operands)
    assert_encloses(centre, error, truth)
    assert (error <= engine.pick(form.terms * 2.0**-52, 2.0**-90) * mass).all()


@pytest.mark.parametrize("exponents", [(-40, 40), (-500, 500), (-545, -525), (-1074, -1000)])
@pytest.mark.parametrize("name", FORMS)
def test_wild_sums_are_no_worse_than_one_word(engine, name, exponents):
    form, shapes = FORMS[name]
    operands = [
        engine.centre(engine.spread(shape, *exponents) * (engine.random.random(shape) < 0.7))
        for shape in shapes
    ]
    centre, error, truth, mass = engine.total(form, operands)
    assert_encloses(centre, error, truth)
    assert (error <= (form.terms + 5) * (2.0**-53 * mass + FLOOR)).all()
    assert not error[mass == 0].any()


def test_sums_that_cancel_overflow_or_underflow(engine):
    rows = [[1e16, 1, -1e16], [LARGEST, -1e300, 0], [LARGEST, LARGEST, 0], [0, 0, 0], [ETA, 0, ETA]]
    x = Centre(np.array(rows))
    linear = Sum(lambda x: x.sum(axis=1), 3, ((1,),))
    product = Sum(operator.matmul, 3, ((1,), (0,)))
    tiny = Centre(np.full((3, 3), 2.0**-600))
    for form, operands in (
        (linear, [x]),
        (product, [x, Centre(np.ones((3, 1)))]),
        (product, [tiny] * 2),
    ):
        centre, error, truth, mass = engine.total(form, operands)
        assert_encloses(centre, error, truth)
        assert not error[mass == 0].any()


@pytest.mark.parametrize("name", FORMS)
def test_sums_of_small_integers_are_exact_in_two_words(two, name):
    form, shapes = FORMS[name]
    operands = [Centre(two.random.integers(-999, 999, shape).astype(float)) for shape in shapes]
    centre, error, truth, _ = two.total(form, operands)
    assert (centre.high == truth).all() and not centre.low.any() and not error.any()
