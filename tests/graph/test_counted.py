"""Counted roundings, against exact rationals. Scans and softmaxes test the rest as whole graphs."""

from fractions import Fraction

import numpy as np
import pytest

from tests.support.exact import fractions
from verify.graph import two_words
from verify.graph.nodes import Node, Roundings
from verify.graph.rounding import Declared, Doubts, Step
from verify.graph.rules import rule_of
from verify.graph.values import Value
from verify.numerics.arrays import host
from verify.numerics.formats import BFLOAT16, FLOAT16, FLOAT32


def reach_of(backend, primitive, kind, roundings, *operands, is_last=False):
    shape = (len(operands[0].high), 1) if primitive == "sum" else operands[0].high.shape
    options = (1,) if "sum" in primitive else ()
    node = Node(primitive, tuple(range(len(operands))), shape, kind.name, options, roundings)
    step = Step(0, node, Declared(), two_words, is_last, doubts=Doubts())
    with np.errstate(all="ignore"):
        return host(rule_of(node).enclose(step, *(x.moved(backend.upload) for x in operands)).reach)


@pytest.mark.parametrize("is_last", [False, True])
@pytest.mark.parametrize("flush", [False, True])
@pytest.mark.parametrize("kind", [FLOAT16, BFLOAT16, FLOAT32])
def test_a_cast_covers_each_number_in_reach(backend, kind, flush, is_last):
    random = np.random.default_rng(0)
    exponents = random.choice([kind.min_exponent - 9, kind.min_exponent, 0, 9], (1, 2000))
    high = np.ldexp(random.choice([1, 1 - 2.0**-30, 1.3, -1.7, 1.5], exponents.shape), exponents)
    reach = np.abs(high) * random.choice([0, 2.0**-20, 0.25], high.shape)
    roundings = Roundings(2 if kind.itemsize == 2 else 1, 1, kind.tiny * flush)
    x = Value(high, reach=reach)
    found = fractions(reach_of(backend, "cast", kind, roundings, x, is_last=is_last))
    for way in (-0.999999, -0.3, 0, 0.7, 0.999999):
        moved = high + way * reach
        flushed = np.where(flush & (np.abs(moved) < kind.tiny), 0, moved)
        for y in (kind.round(moved), kind.round(FLOAT32.round(moved)), flushed):
            assert (abs(fractions(y) - fractions(high)) <= found).all()


def test_a_cast_allows_half_an_ulp_and_nothing_for_an_input_that_it_holds(backend):
    x = Value(np.array([[1.5, 1.5 + 2.0**-11, 2.0**-25]]))
    found = reach_of(backend, "cast", FLOAT16, Roundings(1, 1), x)
    due = np.array([[0, 2.0**-11, 2.0**-25]])
    assert (due <= found).all() and (found <= due * (1 + 1e-11)).all()


@pytest.mark.parametrize("count", [1, 7, 300])
@pytest.mark.parametrize("primitive", ["multiply", "sum"])
def test_roundings_compound_on_the_operands_errors(backend, primitive, count):
    x, unit = Value(np.array([[3.0, 5.0]]), reach=np.array([[0.25, 0.5]])), Fraction(FLOAT16.unit)
    operands, exact, worst = ([x], 8, 8.75) if primitive == "sum" else ([x, x], 9, 3.25**2)
    found = reach_of(backend, primitive, FLOAT16, Roundings(count, 0, 0.125), *operands)[0, 0]
    due = Fraction(worst) / (1 - unit) ** count + Fraction(1, 8) - exact
    assert due <= found <= due * Fraction(1001, 1000)


def test_a_scan_along_any_axis_has_the_same_bound(backend):
    x = np.random.default_rng(0).normal(size=(30, 4))
    node = Node("cumsum", (0,), x.shape, FLOAT32.name, (0,), Roundings(9, 1))
    step = Step(0, node, Declared(), two_words, doubts=Doubts())
    found = host(rule_of(node).enclose(step, Value(backend.upload(x))).reach)
    growth = np.array([[(1 + Fraction(FLOAT32.unit)) ** min(j, 9) - 1] for j in range(30)])
    due = growth * abs(fractions(x)).cumsum(axis=0)
    assert (due <= found).all() and (found <= due * (1 + 1e-11) + 1e-25).all()
