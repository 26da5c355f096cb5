"""A fused function gives what NumPy gives, in any layout, and whichever way it branches."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
import scipy.special
from flint import arb

from verify.backends.fusion import along_axes, fused, loops
from verify.numerics.arrays import host
from verify.numerics.formats import BFLOAT16, FLOAT8_E4M3FN, FLOAT32
from verify.numerics.precise import arb_precision

EDGES = [0, 5e-324, 3e-310, 2.0**-1022, 1e-200, 0.5, 1, 1.5, 2.5, 3, 1e200, 1.79e308, math.inf]
SPECIAL = np.array([*EDGES, *np.negative(EDGES), math.nan])
BINARY = [np.add, np.subtract, np.multiply, np.divide, np.maximum, np.minimum, np.fmax, np.fmin]
BINARY += [np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal]
UNARY = [np.negative, np.abs, np.sqrt, np.floor, np.rint, np.sign, np.square, np.isnan, np.isinf]
UNARY += [np.isfinite, BFLOAT16.round, FLOAT32.round, FLOAT8_E4M3FN.round]


@pytest.fixture
def there(backend):
    """Fuses a function, for NumPy's arrays. The backend gets them with the same strides."""

    def moved(x):
        if backend.xp is np or not x.ndim:
            return x
        whole = x if x.base is None else x.base
        flat = backend.upload(whole.ravel("K"))
        start = flat.data + (x.ctypes.data - whole.ctypes.data)
        return backend.xp.ndarray(x.shape, x.dtype, start, x.strides)

    def fuse(function):
        def call(*arrays):
            found = fused(function)(*map(moved, arrays))
            return [host(own) if hasattr(own, "shape") else own for own in found]

        return call

    return fuse


@pytest.fixture
def agree(there):
    def compare(function, *arrays):
        with np.errstate(all="ignore"):
            for ours, theirs in zip(there(function)(*arrays), function(*arrays), strict=True):
                np.testing.assert_array_equal(ours, theirs)

    return compare


def test_arithmetic_at_its_edges(agree):
    a, b = np.meshgrid(SPECIAL, SPECIAL)
    agree(lambda a, b: tuple(f(a, b) for f in (*BINARY, np.copysign)), a, b)
    agree(lambda x: tuple(f(x) for f in UNARY), SPECIAL)
    for number in (0.0, 1.5, math.inf, math.nan):
        agree(lambda x, n=number: tuple(y for f in BINARY for y in (f(x, n), f(n, x))), SPECIAL)
    agree(lambda x, p: (np.where(p, x, 2), ~p | (x > 0), p & True, p * x), SPECIAL, SPECIAL > 1)


def test_exponents_are_exact(there):
    random = np.random.default_rng(0)
    x = np.append(
        SPECIAL, np.ldexp(random.uniform(-1, 1, 4000), random.integers(-1074, 1024, 4000))
    )
    n = random.integers(-2200, 2200, len(x))
    n[::2] = -1074 - np.frexp(x)[1][::2] + random.integers(-2, 54, len(x))[::2]
    found = there(lambda x, n: (np.frexp(x)[1], np.ldexp(x, n), np.ldexp(x, -1050)))(x, n * 1.0)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(found, (np.frexp(x)[1], np.ldexp(x, n), np.ldexp(x, -1050)))


@pytest.mark.parametrize(
    ("function", "name", "ulps"),
    [
        (np.exp, "exp", 2),
        (np.expm1, "expm1", 8),
        *((getattr(np, name), name, 4) for name in ("log", "log1p", "tanh", "sin", "cos")),
        (scipy.special.erf, "erf", 4),
    ],
)
def test_a_function_is_within_its_ulps(there, function, name, ulps):
    random, apply = np.random.default_rng(0), there(lambda x: (function(x),))
    parts = [random.uniform(-n, n, 700) for n in (1e-9, 0.4, 2, 40)] + [np.arange(-746, 709.7, 0.7)]
    x = np.abs(np.concatenate(parts)) if name.startswith("log") else np.concatenate(parts)
    with arb_precision(200):
        for given, value in zip(x.tolist(), apply(x)[0].tolist(), strict=True):
            assert abs(getattr(arb(given), name)() - value) <= ulps * arb(math.ulp(value)), given
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(apply(SPECIAL)[0], function(SPECIAL), 1e-14, 5e-324)


@pytest.mark.parametrize(
    "shapes",
    [
        [(1,), (1,)],
        [(13,), ()],
        [(5, 3), (5, 1)],
        [(7, 1), (1, 19)],
        [(2, 3, 4, 9), (3, 1, 9)],
        [(2, 1, 2, 1, 2, 3), (2, 1, 2, 1, 3)],
        [(300, 701), (701,)],
        [(900, 701), (900, 1)],
    ],
)
def test_any_layout_and_every_reduction(agree, shapes):
    def function(a, b):
        y = np.floor(a + b)
        return y, y > 0, y.max(), y.argmax(), y.sum(), np.count_nonzero(y), (y > 9).any(), y.all()

    random = np.random.default_rng(0)
    a, b = (random.normal(size=shape) for shape in shapes)
    for own in (a, np.asfortranarray(a), np.flip(a), np.repeat(a, 2, -1)[..., ::2]):
        agree(function, own, b)
    for value, place in itertools.product((-math.inf, math.nan), (0, a.size // 2, a.size - 1)):
        spoiled = a.copy()
        spoiled.flat[place:] = value
        agree(function, spoiled, b)


def test_a_sum_is_one_of_its_orders(there):
    x = np.random.default_rng(0).uniform(size=200_001)
    error = Fraction(there(lambda x: (x.sum(),))(x)[0]) - Fraction(math.fsum(x))
    assert abs(error) <= 2.0**-53 * 10_000 * x.sum()


def test_each_branch_is_checked_on_every_call(backend):
    @fused
    def function(x, *, shift):
        if (x < 0).any():
            x = -x
            if (x > 5).all():
                return x + shift
        return x * 2 if x.all() else x * 3

    inputs = [1.0, 2], [-1.0, 2], [-6.0, -7], [0.0, 1], [-6.0, 0]
    for x, shift in itertools.product(map(np.array, inputs * 2), (1, 2)):
        assert (
            host(function(backend.upload(x), shift=shift)) == function.__wrapped__(x, shift=shift)
        ).all()


def test_new_shapes_and_constants_compile_nothing():
    function = fused(lambda x, y, factor: np.sqrt(x) * factor + y)
    function(np.ones(3), np.ones(3), 1.5)
    count = len(loops._compiler()._loops)
    assert function(np.full((5, 9), 4.0), np.ones((5, 1)), 2.5).tolist() == [[6.0] * 9] * 5
    assert len(loops._compiler()._loops) == count


def test_a_branch_on_one_element_is_refused():
    with pytest.raises(TypeError, match="any"):
        fused(lambda x: x if x > 0 else -x)(np.ones(3))


def test_numbers_that_are_equal_do_not_share_a_trace():
    function = fused(lambda x, y: x / y)
    assert [function(np.ones(1), zero)[0] for zero in (0.0, -0.0)] == [math.inf, -math.inf]
    assert function(np.ones((3, 0)), 1.0).shape == (3, 0)


def test_damaged_code_on_disk_is_compiled_again(monkeypatch, tmp_path):
    monkeypatch.setattr(loops, "cache_folder", lambda _: tmp_path)
    for length in (0, 200, None):
        monkeypatch.setattr(loops, "_compiler", lambda own=loops._Compiler(): own)  # noqa: B008
        assert fused(lambda x: x * x + x)(np.full(9, 3.0)).tolist() == [12] * 9
        (file,) = (tmp_path / "fused").iterdir()
        assert file.stat().st_size > 200
        file.write_bytes(file.read_bytes()[:length])


@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((5, 3), (1,)),
        ((3, 70001), (1,)),
        ((4100, 37), (0,)),
        ((3000, 33), (1,)),
        ((2, 3, 4, 5, 3, 2), (0, 2, 4)),
        ((7, 1), (1,)),
    ],
)
def test_reductions_along_axes(backend, shape, axes):
    random = np.random.default_rng(0)
    x = random.integers(-99, 99, shape).astype(float)
    y = random.integers(9, size=[n if at % 2 else 1 for at, n in enumerate(shape)]).astype(float)
    x.flat[x.size // 2] = np.nan

    @along_axes
    def reduced(x, y):
        return (x * y).sum(), x.max(), np.count_nonzero(x > y), x.argmax()

    *found, places = map(host, reduced(axes, backend.upload(x), backend.upload(y)))
    along = {"axis": axes, "keepdims": True}
    np.testing.assert_equal(found, [(x * y).sum(**along), x.max(**along), (x > y).sum(**along)])
    rows = np.moveaxis(x, axes, range(-len(axes), 0)).reshape(places.size, -1)
    np.testing.assert_array_equal(places.ravel() % rows.shape[1], rows.argmax(1))


def test_along_axes_a_branch_is_refused():
    with pytest.raises(TypeError, match="neither branch nor store"):
        along_axes(lambda x: x.sum() if x.any() else x.max())((0,), np.ones(3))
