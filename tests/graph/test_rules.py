"""Each rule's ball against 300-bit arithmetic, and its allowance against correct kernels."""

import mpmath
import numpy as np
import pytest

from tests.support.emulator import Kernel, moved, terms_of
from verify.graph import one_word, two_words
from verify.graph.nodes import FUNCTIONS, PRIMITIVES, Convolution, Node
from verify.graph.rounding import ALL_FORMATS, Declared, Doubts, Step
from verify.graph.rules import RULES
from verify.graph.values import Value
from verify.numerics.arrays import host
from verify.numerics.formats import FLOAT32, FLOAT64

MP = mpmath.mp.clone()
MP.prec = 2400  # Sums of any two binary64 numbers are exact.
M, V = (3, 5), (3, 1)
TIE = ((2,), (1,), (2,), 2)
X, W, Y = (2, 4, 7), (2, 2, 3), (2, 2, 3)
# For each: its operands' shapes, or a whole number for indices below it; its shape; its options.
NODES = {
    "view": ([M], (2, 2, 3), (1, 5, 0, 1)),
    "update": ([M, (2,), (2, 2)], M, ((3, 5), (0, 5, 2))),
    "gather": ([M, 5], M, (1,)),
    **{name: ([M, V], M, ()) for name in ("add", "multiply", "divide", "maximum", "less", "equal")},
    **{name: ([M], M, ()) for name in ("negate", "abs", "cast", "isnan", "floor", "rint", "sort")},
    **{name: ([M], M, ()) for name in FUNCTIONS},
    "where": ([2, M, V], M, ()),
    "max": ([M], V, (1,)),
    "is_max": ([M], M, (1,)),
    "argsort": ([M], M, (True,)),
    "sum": ([M], V, (1,)),
    "cumsum": ([M], M, (1,)),
    "scatter_add": ([M, 5, M], M, (1,)),
    "matmul": ([M, (5, 2), V], (3, 2), ("16-bit",)),
    "convolution y": ([X, W], Y, ("", *Convolution("y", *TIE))),
    "convolution x": ([W, Y], X, ("", *Convolution("x", *TIE))),
    "convolution w": ([X, Y], W, ("", *Convolution("w", *TIE))),
}
SUMS = ("sum", "cumsum", "scatter_add", "matmul", "convolution")
ROUNDING = ("add", "multiply", "divide", "cast", *FUNCTIONS, *SUMS)
STEPS = ("less", "equal", "isnan", "floor", "rint", "is_max", "argsort")
SMOOTH = [name for name in NODES if name not in STEPS]
EXACT = {
    "add": lambda a, b: a + b,
    "multiply": lambda a, b: a * b,
    "divide": lambda a, b: a / b,
    "cast": lambda x: x,
    "floor": MP.floor,
    "rint": MP.nint,
    "isnan": lambda _: 0,
}


def test_every_primitive_has_a_rule_and_is_tried_here():
    assert RULES.keys() == PRIMITIVES.keys() - {"input", "constant"}
    assert {name.split()[0] for name in NODES} == RULES.keys() - {"shift"}


def node_of(name, kind=FLOAT32):
    operands, shape, options = NODES[name]
    primitive = name.split()[0]
    rounds = "bfloat16" if name == "cast" else kind.name if primitive in ROUNDING else None
    return Node(primitive, tuple(range(len(operands))), shape, rounds, options)


def function(name):
    def value(x):
        with MP.workprec(300):
            if name in ("sqrt", "log") or name == "log1p":
                return getattr(MP, name)(x) if x > -(name == "log1p") else MP.nan
            return getattr(MP, name)(x) if abs(x) < 1e6 else MP.nan

    return value


def truth(node, operands):
    """NaN where it has none."""
    if node.primitive in SUMS:
        sums = [MP.fsum(map(MP.fprod, terms)) for terms in terms_of(node, operands)]
        return np.array(sums, object).reshape(node.shape)
    if node.primitive == "divide":
        operands = [operands[0], np.where(operands[1] == 0, MP.nan, operands[1])]
    if (
        formula := function(node.primitive)
        if node.primitive in FUNCTIONS
        else EXACT.get(node.primitive)
    ):
        return np.frompyfunc(formula, len(operands), 1)(*operands)
    found = moved(node, operands)
    return found if found.dtype == object else found.astype(float)


def numbers(rng, shape, style, kind=FLOAT64):
    x = rng.normal(size=shape)
    return kind.round(
        {
            "normal": x,
            "positive": 0.5 + rng.random(shape),
            "spread": x * 10.0 ** rng.integers(-9, 3, shape),
            "kinks": np.rint(2 * x) / 2,
            "subnormal": x * kind.tiny * 10.0 ** rng.integers(-4, 2, shape),
        }[style]
    )


def operands_of(name, rng, style, spread, kind=FLOAT64, with_low=False):
    """Balls. `spread` is about their relative radius, and some are exact."""
    found = []
    for shape in NODES[name][0]:
        if isinstance(shape, int):
            found.append(Value(rng.integers(shape, size=M).astype(float)))
            continue
        high = numbers(rng, shape, style, kind)
        low = high * rng.uniform(-1, 1, shape) * 2.0**-55 if with_low else None
        scale = np.abs(high) + (style == "kinks")
        radius = spread * scale * rng.uniform(0.5, 1, shape)
        radius *= (rng.random(shape) < 0.7) | (style == "positive")
        found.append(Value(high, low, radius, radius, radius**2) if spread else Value(high, low))
    return found


def enclosed(node, operands, backend, words=one_word, is_last=False, declared=Declared()):  # noqa: B008
    step = Step(0, node, declared, words, is_last, ("input",) * len(operands), doubts=Doubts())
    with np.errstate(all="ignore"):
        found = RULES[node.primitive].enclose(step, *(x.moved(backend.upload) for x in operands))
    planes = (plane if np.isscalar(plane) else host(plane) for plane in found.filled())
    return Value(*(np.broadcast_to(plane, node.shape) for plane in planes))


def exactly(x):
    return np.frompyfunc(MP.mpf, 1, 1)(x)


def point_in(rng, ball, ways):
    high, low, radius, *_ = (exactly(plane) for plane in ball.filled())
    return high + low + radius * rng.choice(ways, ball.high.shape)


@pytest.mark.parametrize("words", [one_word, two_words], ids=["one", "two"])
@pytest.mark.parametrize("name", NODES)
def test_a_ball_holds_the_truth_at_any_point_of_its_operands(backend, name, words):
    rng, node, checked = np.random.default_rng(list(name.encode())), node_of(name), 0
    for style in ("normal", "spread", "kinks", "subnormal"):
        for spread in (0, 1e-17, 1e-3, 0.7):
            operands = operands_of(name, rng, style, spread, with_low=words is two_words)
            ball = enclosed(node, operands, backend, words)
            assert (ball.reach >= ball.radius).all()
            for ways in ([-1, 1], [-1, -0.3, 0, 0.6, 1]):
                found = truth(node, [point_in(rng, x, ways) for x in operands])
                for y, high, low, radius in zip(
                    found.flat, *(p.flat for p in ball[:3]), strict=True
                ):
                    if y == y and radius < np.inf:
                        assert abs(MP.mpf(y) - high - low) <= radius, (style, spread)
                        checked += 1
    assert checked > 8 * node.size


@pytest.mark.parametrize("name", SMOOTH)
def test_a_narrow_ball_is_nearly_attained(cpu, name):
    """With terms of one sign, moving each operand one way or the other reaches the bound."""
    rng, node = np.random.default_rng(1), node_of(name)
    operands = operands_of(name, rng, "positive", 1e-6)
    ball = enclosed(node, operands, cpu)
    ends = ([point_in(rng, x, [way**n]) for n, x in enumerate(operands)] for way in (1, -1))
    attained = np.max([np.abs(truth(node, own) - ball.high).astype(float) for own in ends], axis=0)
    # The bounds on the slopes of tanh and the sigmoid are simple, and up to twice too large.
    assert (ball.radius <= (2.1 if name in ("tanh", "sigmoid") else 1.001) * attained).all()


@pytest.mark.parametrize("name", STEPS)
def test_a_step_is_in_doubt_only_near_its_edge(cpu, name):
    rng, node = np.random.default_rng(2), node_of(name)
    assert not enclosed(node, operands_of(name, rng, "normal", 1e-9), cpu).reach.any()
    assert not enclosed(node, operands_of(name, rng, "kinks", 0), cpu).reach.any()
    near = enclosed(node, operands_of(name, rng, "kinks", 1e-9), cpu)
    assert near.reach.any() == near.variance.any() == (name != "isnan")


def kernel_errors(name, kind, style, spread, backend, flush=False, runs=4):
    """Of correct kernels, whose operands may be anywhere within their reach, over the allowance."""
    rng, node, worst = np.random.default_rng(3), node_of(name, kind), 0.0
    operands = operands_of(name, rng, style, spread, kind)
    ball = enclosed(node, operands, backend, two_words, declared=Declared(flush=flush))
    for seed in range(runs):
        held = [x.high + x.filled()[3] * rng.uniform(-0.9, 0.9, x.high.shape) for x in operands]
        held = [
            np.where(abs(kind.round(y) - x.high) <= x.filled()[3], kind.round(y), x.high)
            for x, y in zip(operands, held, strict=True)
        ]
        with np.errstate(all="ignore"):
            found = np.reshape(Kernel(seed, flush).step(node, held), node.shape).astype(float)
        for y, high, low, _, reach, _ in zip(found.flat, *(p.flat for p in ball), strict=True):
            if np.isfinite(high) and reach < np.inf:
                error = abs(MP.mpf(y) - high - low)
                assert error <= reach, (style, spread)
                worst = max(worst, float(error / reach) if error else 0.0)
    return worst


@pytest.mark.parametrize("kind", [FLOAT32, FLOAT64], ids=lambda kind: kind.name)
@pytest.mark.parametrize("name", NODES)
def test_a_correct_kernel_stays_within_reach(backend, name, kind):
    for style in ("normal", "spread", "kinks", "subnormal"):
        for spread in (0, 1e-2):
            kernel_errors(name, kind, style, spread, backend, style == "subnormal" and not spread)


@pytest.mark.parametrize("name", [name for name in NODES if name.split()[0] in ROUNDING])
def test_an_allowance_is_within_its_margins_of_what_kernels_do(cpu, name):
    """The margin is 4. A function may err by 2 to 5 ulps, where these kernels err by under one."""
    least = (
        1 / 50 if name in FUNCTIONS else 1 / 20 if name.split()[0] in (*SUMS, "divide") else 1 / 7
    )
    assert kernel_errors(name, FLOAT32, "positive", 0, cpu, runs=30) > least


@pytest.mark.parametrize("name", ["float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_the_last_rounding_has_no_margin(cpu, name):
    kind = ALL_FORMATS[name]
    ties = np.array([1 + kind.unit, kind.eta / 2, 0.0])
    ball = enclosed(Node("cast", (0,), (3,), name), [Value(ties)], cpu, is_last=True)
    error = np.abs(kind.round(ties) - ties)
    assert (error <= ball.reach).all()
    assert (ball.reach <= error * (1 + 2 * kind.unit)).all()


def ball(high, radius=0.0):
    high = np.array(high, float)
    return Value(high, None, *[np.full_like(high, radius)] * 3) if radius else Value(high)


INF, NAN = np.inf, np.nan


@pytest.mark.parametrize("words", [one_word, two_words], ids=["one", "two"])
@pytest.mark.parametrize(
    ("name", "operands", "expected"),
    [
        ("add", [ball([1], 0.5), ball([-INF])], -INF),
        ("add", [ball([INF]), ball([-INF])], NAN),
        ("add", [ball([1e308]), ball([1e308])], None),
        ("multiply", [ball([-2], 0.5), ball([INF])], -INF),
        ("multiply", [ball([1], 2), ball([INF])], None),
        ("multiply", [ball([0]), ball([INF])], NAN),
        ("divide", [ball([1], 0.1), ball([0])], INF),
        ("divide", [ball([1], 5), ball([INF])], None),
        ("divide", [ball([1], 0.1), ball([INF])], 0),
        ("divide", [ball([1]), ball([0], 1e-30)], None),
        ("exp", [ball([-INF])], 0),
        ("exp", [ball([800])], None),
        ("log", [ball([0])], -INF),
        ("log", [ball([0], 1e-30)], None),
        ("log", [ball([-1], 0.1)], NAN),
        ("sqrt", [ball([0])], 0),
        ("sqrt", [ball([-1], 0.6)], None),
        ("tanh", [ball([INF])], 1),
        ("sin", [ball([INF])], NAN),
        ("cast", [ball([-INF])], -INF),
        ("maximum", [ball([-INF]), ball([-INF])], -INF),
        ("maximum", [ball([NAN]), ball([1], 0.5)], NAN),
        ("maximum", [ball([0]), ball([-1], 0.5)], 0),
        ("less", [ball([-INF]), ball([1], 1e300)], 1),
        ("max", [ball([-INF, -INF])], -INF),
        ("sum", [ball([1, -INF])], -INF),
        ("sum", [ball([1e308, 1e308])], None),
        ("matmul", [ball([[1, INF]]), ball([[1], [-2]], 0.1)], -INF),
        ("matmul", [ball([[1, INF]]), ball([[1], [-2]], 3)], None),
    ],
)
def test_an_infinity_is_exact_or_nothing_is_claimed(backend, words, name, operands, expected):
    options = {"max": (0,), "sum": (0,), "matmul": ("",)}.get(name, ())
    shape = (1, 1) if name == "matmul" else (1,)
    node = Node(
        name, (0, 1)[: len(operands)], shape, "float64" if name in ROUNDING else None, options
    )
    found = enclosed(node, operands, backend, words)
    if expected is None:
        assert found.radius.item() == found.reach.item() == INF
    else:
        np.testing.assert_array_equal(found.high, expected)
        assert found.radius.item() == found.low.item() == 0
