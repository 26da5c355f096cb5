import math
from fractions import Fraction

import numpy as np
import pytest
from flint import arb, ctx
from hypothesis import given
from hypothesis import strategies as st

from tests.support.rows import judged
from tests.support.softmaxes import drawn, softmax_case, true_spans
from verify.errors import DefectError
from verify.numerics.arrays import host
from verify.numerics.jit import compiled
from verify.numerics.precise import span_of_ball
from verify.operations.softmax.truth import allowance, exponential
from verify.operations.softmax.truth.audit import audit, refine
from verify.operations.softmax.truth.enclosure import BELOW_CUT, enclose, relative_radius
from verify.operations.softmax.truth.references import SoftmaxTruth

U = Fraction(1, 2**53)


def exact(pair):
    return Fraction(pair[0]) + Fraction(pair[1])


def pairs(low, high, count=3000):
    random = np.random.default_rng(0)
    highs = random.uniform(low, high, count)
    return np.stack([highs, np.spacing(highs) * random.uniform(-0.5, 0.5, count)], axis=1)


@compiled
def _exp(high, low, table):
    return exponential.scaled_exp((high, low), table)


def test_the_exponential_is_within_its_bound_and_not_far_within():
    table, worst = exponential.exp_table(), 0
    edges = [[-(k + 0.5) * table[-1, 0], 0.0] for k in (0, 1, 255, 256, 369_000)]
    with ctx.workprec(300):
        for z in [*pairs(-1001, 0), *pairs(-0.003, 0), *edges, [0.0, 0.0], [-5e-324, 0.0]]:
            truth = span_of_ball((arb(z[0]) + z[1]).exp())[0] * 2**exponential.SCALE
            worst = max(worst, abs(exact(_exp(*z, table)) / truth - 1))
    assert exponential.EXP_ERROR / 8 < worst < exponential.EXP_ERROR


def test_pairs_meet_their_bounds():
    for a, b in zip(map(tuple, pairs(1, 2)), map(tuple, pairs(1e-3, 4)[::-1]), strict=True):
        x, y = exact(a), exact(b)
        assert abs(exact(exponential.pair_sum(a, b)) / (x + y) - 1) <= 4 * U * U
        assert abs(exact(exponential.pair_product(a, b)) / (x * y) - 1) <= 8 * U * U
        assert abs(exact(exponential.pair_reciprocal(b)) * y - 1) <= 32 * U * U
        assert abs(exact(exponential.pair_reciprocal_root(b)) ** 2 * y - 1) <= 128 * U * U


def assert_encloses(balls, x, epsilon, tightness):
    for row, *planes in zip(x, *map(host, balls[:3]), strict=True):
        for (least, most), *ball in zip(true_spans(row, epsilon), *planes, strict=True):
            centre, radius = exact(ball) / 2**balls.scale, Fraction(ball[2]) / 2**balls.scale
            assert centre - radius <= most and least <= centre + radius
            assert ball[2] <= max(ball[0] * tightness, BELOW_CUT)


numbers = st.floats(-20, 20) | st.floats(-1200, 1200) | st.floats(-1e140, 1e140)


@given(
    st.lists(numbers, min_size=1, max_size=9), st.sampled_from([None, "1e-5", "1e-100", "1e100"])
)
def test_the_enclosure_holds_the_truth_tightly(cpu, row, epsilon):
    x = np.array([row])
    assert_encloses(enclose(x, epsilon and Fraction(epsilon), cpu).balls, x, epsilon, 2.0**-77)


def test_extremes_and_masks(backend):
    x = np.array(
        [[1.7e308, -1.7e308, -np.inf, 1.7e308], [0, -999.9, -1000.1, -745], [5e-324, 0, 0, 0]]
    )
    balls = enclose(backend.upload(x), None, backend).balls
    assert_encloses(balls, x, None, 2.0**-77)
    assert host(balls.radius)[0, 2] == 0 < host(balls.radius)[0, 1]
    assert relative_radius(10**9) < 2.0**-70


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("family", "epsilon"), [("mixed", "1e-5"), ("masked", None), ("spike", None)]
)
@pytest.mark.parametrize("shape", [(1, 1), (300, 7), (3, 70001)])
def test_a_gpu_gives_the_same_bits(cpu, gpu, family, epsilon, shape):
    problem = softmax_case(drawn(family, shape, "float64"), epsilon).problem
    (a,), (b,) = (SoftmaxTruth(problem, backend).references for backend in (cpu, gpu))
    for mine, other in zip((*a.balls[:3], a.allowance), (*b.balls[:3], b.allowance), strict=True):
        assert np.array_equal(mine, host(other))


@pytest.mark.parametrize(
    ("family", "epsilon"), [("mixed", "1e-5"), ("masked", None), ("spike", None)]
)
def test_arb_and_mpmath_hold_the_truth(cpu, family, epsilon):
    x, rows = drawn(family, (3, 600), "float64"), np.arange(3)
    eps = epsilon and Fraction(epsilon)
    assert_encloses(enclose(x, eps, cpu).balls, x, epsilon, 2.0**-77)
    assert_encloses(refine(x, eps, rows, 512, 10**6)[0], x, epsilon, 2.0**-104)
    found = audit(x, eps, rows, np.arange(600), 10**6)
    assert found.mpmath_rows == 3 and found.proved_bits > 350
    for (low, high), (least, most) in zip(found.bounds[2], true_spans(x[2], epsilon), strict=True):
        assert low <= most and least <= high
    assert refine(x, eps, rows, 512, 100) is None


def test_a_wrong_enclosure_is_a_defect(monkeypatch):
    table = exponential.exp_table() * [1, 0]
    monkeypatch.setattr("verify.operations.softmax.truth.enclosure.exp_table", lambda: table)
    x = drawn("uniform", (1, 9))
    with pytest.raises(DefectError, match="disjoint"):
        judged(softmax_case(x), x)


def test_growth_bounds_the_exponential():
    t = np.array([0, 1e-30, 1e-3, 0.5, 1, 1.01, 30, 682, 700, np.inf])
    found = allowance.expm1_above(t)
    assert all(arb(bound) >= arb(n).expm1() for n, bound in zip(t[:-2], found, strict=False))
    assert found[2] < 1.002e-3 and found[-2] == found[-1] == math.inf


@pytest.mark.parametrize(("depth", "rescales"), [(16, 0), (200, 0), (16, 16)])
def test_the_allowance_of_a_constant_row_counts_each_rounding(cpu, depth, rescales):
    problem = softmax_case(np.ones((1, 256), "f4"), depth=depth, rescales=rescales).problem
    (reference,) = SoftmaxTruth(problem, cpu).references
    again = min(rescales, 1)
    units = 8 * (2 + again + rescales) + 5 + again + depth + rescales + 3 * 0.7
    found = reference.allowance[0, 0] / reference.balls.high[0, 0] * 2**24
    assert units < found < units * 1.0001
