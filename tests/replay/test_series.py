"""The replay of a series: no honest certificate is refused, and no changed number is accepted."""

import functools
import itertools
import random
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

from tests.support import series
from tests.support.changes import changed, unnoticed_changes
from tests.support.packets import LIMITS, rechecked, spoilt, witnessed
from tests.support.problems import SCALES, csr, outputs_of, scalars, thetas
from verify.numerics.formats import FORMATS, Arithmetic
from verify.operations.filter.problem import Filter
from verify.replay.log import Log
from verify.replay.operations import RECHECKS

DRAWS = [
    *map(functools.partial, [series.draw_chebyshev] * 11, series.KINDS, itertools.cycle(SCALES)),
    *(
        functools.partial(series.draw_function, family, name)
        for family, name in itertools.product(series.KINDS, ["exp", "resolvent"])
    ),
]


@pytest.mark.parametrize("draw", DRAWS)
def test_the_rows_hold_the_truth_tightly(draw):
    problem = draw()
    certificate, witness = witnessed(problem)
    log = rechecked(certificate, witness)
    assert (log.faults, log.rows) == ([], problem.rows * len(problem.outputs))
    found, dust = RECHECKS["filter"](certificate, witness, Log("")), Fraction(1, 10**200)
    truths = series.truths(problem)
    for output, truth in zip(found, truths, strict=True):
        for row, spans in output.truth.items():
            for span, value, allowed in zip(spans, truth[row], output.allowance[row], strict=True):
                assert span.low - dust <= value <= span.high + dust
                assert span.high - span.low <= allowed.high / 10**9


@pytest.mark.parametrize("entry", [0, 5e-324, 1e-310, 1e-300])
def test_an_element_that_only_a_faint_entry_reaches_is_no_damage(entry):
    a, e = csr([[0.5, 0], [entry, 0.5]]), csr(np.eye(2, k=-1))
    problem = series.chebyshev(Filter(a, np.eye(2, 1), (scalars(1, 1),), direction=e), -1, 1)
    assert rechecked(*witnessed(problem, accept={"relative": "1e-12"})).faults == []


@pytest.mark.parametrize("seed", range(32))
def test_no_honest_certificate_is_refused(seed, cpu):
    pick = random.Random(seed).choice
    storage, accumulate = (pick(list(FORMATS.values())) for _ in range(2))
    arithmetic, family = Arithmetic(storage, accumulate, pick([False, True])), pick(series.KINDS)
    if seed % 3:
        top = storage.top_exponent
        scale = pick(["plain", "plain", (0, -top - 3, 0), (0, top - 4, 0), (0, 0, -top)])
        problem = series.draw_chebyshev(family, scale, seed, arithmetic)
    else:
        problem = series.draw_function(family, pick(["exp", "resolvent"]), seed, arithmetic)
    outputs = spoilt(outputs_of(problem, "fma", cpu), seed, 400 * storage.unit, pick)
    assert rechecked(*witnessed(problem, outputs, pick([None] * 4 + LIMITS))).faults == []


@functools.cache
def _witnessed(name):
    a, e, x = np.random.default_rng(5).normal(size=(3, 3, 3)) / 4
    more = {"direction": csr(e + e.T), "thetas": thetas("1/5")}
    return witnessed(series.of_function(a + a.T, x[:, :2], name, "1/3", **more))


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.long
def test_any_number_of_a_certificate_changed_by_a_thousandth_is_caught(sign):
    certificate, witness = _witnessed("exp")
    count, missed = unnoticed_changes(certificate, witness, sign)
    assert count > 80 and missed == []


def _last_bits(line):
    bottom, top = line.split()
    return f"{bottom} {int(top, 16) + (1 << 20):x}"


@pytest.mark.parametrize("name", ["exp", "resolvent"])
@pytest.mark.parametrize(
    ("path", "change", "words"),
    [
        (("polynomials", 0, 2), _last_bits, "within its remainder"),
        (("remainder", 0), lambda text: str(Decimal(text) / 2), "within its remainder"),
        (("remainder", 1), lambda text: str(Decimal(text) / 2), "within its remainder"),
        (("rectangle", 4), lambda _: "1" + "0" * 300, "does not hold the rectangle"),
        (("radius",), lambda text: str(Decimal(text) * 1001 / 1000), "radius"),
    ],
)
def test_a_changed_term_of_the_witness_is_caught(name, path, change, words):
    certificate, witness = _witnessed(name)
    assert rechecked(certificate, witness).faults == []
    forged = changed(witness, ("evidence", *path), change)
    assert words in " ".join(rechecked(certificate, forged).faults)


def test_a_built_in_kernel_cannot_borrow_a_solvers_allowance():
    problem = series.of_function(-np.eye(2), [[1], [2]], "exp", 1)
    certificate, witness = witnessed(problem, [np.exp(-1) * np.array([1, 2])])
    log = rechecked(certificate, witness)
    assert (log.verdict, log.faults) == ("pass", []) and "grants a solver" in " ".join(log.left)
    assert "allowance" in " ".join(rechecked(certificate | {"kernel": "fma"}, witness).faults)
