"""The replay of a filter: no honest certificate is refused, and no changed number is accepted."""

import copy
import functools
import operator
import random
from fractions import Fraction

import numpy as np
import pytest

from tests.support import exact
from tests.support.changes import changed, unnoticed_changes
from tests.support.packets import LIMITS, rechecked, spoilt, witnessed
from tests.support.problems import OPERATORS, SCALES, draw, outputs_of, simple, thetas
from verify.numerics.formats import FORMATS, Arithmetic
from verify.operations import cases
from verify.operations.filter.problem import Filter
from verify.replay.log import Log
from verify.replay.operations import RECHECKS


@pytest.mark.parametrize(("family", "scale"), list(zip(OPERATORS, [*SCALES] * 2, strict=False)))
def test_the_rows_hold_the_exact_truth_tightly(family, scale, backend):
    problem = draw(family, scale)
    certificate, witness = witnessed(problem, backend=backend.name)
    log = rechecked(certificate, witness)
    assert (log.faults, log.rows) == ([], problem.rows * len(problem.outputs))
    found = RECHECKS["filter"](certificate, witness, Log(""))
    truths = exact.truths(problem)
    for output, truth in zip(found, truths, strict=True):
        for row, spans in output.truth.items():
            for span, value, allowed in zip(spans, truth[row], output.allowance[row], strict=True):
                assert span.low <= value <= span.high < span.low + allowed.low / 10**60


@pytest.mark.parametrize("seed", range(24))
def test_no_honest_certificate_is_refused(seed, cpu):
    pick = random.Random(seed).choice
    storage, accumulate = (pick(list(FORMATS.values())) for _ in range(2))
    top = storage.top_exponent
    scale = pick(["plain", "plain", (0, -top - 3, 0), (0, top - 4, 0), (0, 0, -top)])
    arithmetic = Arithmetic(storage, accumulate, pick([False, True]))
    problem = draw(pick(list(OPERATORS)), scale, seed, arithmetic)
    outputs = spoilt(outputs_of(problem, "fma", cpu), seed, 40 * storage.unit, pick)
    assert rechecked(*witnessed(problem, outputs, pick([None] * 4 + LIMITS))).faults == []


@functools.cache
def _sloped():
    """Small enough to be witnessed whole, with a dropped tail and a derivative."""
    a, e, x = np.random.default_rng(5).normal(size=(3, 3, 3))
    plain = simple(a / 4, x[:, :2], "1/3", "1/7", "1/9", "1e-15", "1e-18")
    more = {"direction": simple(e, x, 1).operator, "thetas": thetas("1/5")}
    return witnessed(Filter(plain.operator, plain.input, plain.stages, Fraction(1, 10**16), **more))


@pytest.mark.parametrize("sign", [1, -1])
def test_any_number_of_a_certificate_changed_by_a_thousandth_is_caught(sign):
    certificate, witness = _sloped()
    assert rechecked(certificate, witness).faults == []
    count, missed = unnoticed_changes(certificate, witness, sign)
    assert count > 100 and missed == []


@pytest.mark.parametrize(
    "path",
    [
        ("outputs", 0, "values", 1, 1),
        ("outputs", 1, "high", 2, 0),
        ("input", "1", 0),
        ("evidence", "operator", "0", 1, 2),
        ("evidence", "direction", "2", 1, 0),
    ],
)
def test_one_ulp_in_a_witness_is_caught(path):
    certificate, witness = _sloped()
    forged = changed(witness, path, lambda x: float(np.nextafter(x, np.inf)))
    assert rechecked(certificate, forged).faults


def test_a_pass_cannot_be_forged_for_a_wrong_output(cpu):
    a, x = np.random.default_rng(3).normal(size=(2, 4, 4))
    problem = simple(a, x, 1, "1/3")
    honest = [np.array(y) for y in outputs_of(problem, "fma", cpu)]
    wrong = [y * (1 + 1e-12) for y in honest]
    certificate, witness = witnessed(problem, wrong)
    assert (certificate["verdict"], rechecked(certificate, witness).faults) == ("fail", [])

    for claims in (certificate, *certificate["outputs"]):
        claims |= {"verdict": "pass"}
    assert "the verdict is fail, not pass" in rechecked(certificate, witness).faults

    # Every figure is consistent, and true of an input that is not the witness's.
    other = simple(a, x * (1 + 1e-12), 1, "1/3")
    certificate, witness = witnessed(other, wrong)
    real_certificate, real_witness = witnessed(problem, honest)
    assert certificate["verdict"] == "pass"
    certificate["inputs"], witness["input"] = real_certificate["inputs"], real_witness["input"]
    assert "outside the prover's enclosure" in str(rechecked(certificate, witness).faults)


def test_a_wider_allowance_than_the_formula_gives_is_caught():
    certificate, witness = _sloped()
    forged = changed(witness, ("outputs", 0, "allowance", 1, 0), lambda a: a * 1.0001)
    assert "does not follow from its formula" in str(rechecked(certificate, forged).faults)


def test_weights_with_more_digits_than_the_replay_keeps():
    assert rechecked(*witnessed(simple([[0, 1e-30], [1e-30, 0]], [[1], [1]], 0, 1))).faults == []


@pytest.mark.parametrize(
    ("path", "value"),
    [
        (("input", "3"), [1.0, 1.0]),
        (("input", "0"), [None, "1e999999999"]),
        (("input_norm", 1), "1e20"),
        (("evidence", "gain"), "1e400"),
        (("evidence", "operator", "0", 0, 0), 1.5),
        (("evidence", "operator", "03"), [[], []]),
        (("outputs", 0, "allowance", 0, 0), "inf"),
        (("outputs", 0, "radius", 0, 0), 1e290),
        (("wanted",), [[99]]),
    ],
)
def test_a_witness_cannot_loosen_its_own_check(path, value):
    certificate, witness = witnessed(simple(np.full((3, 3), 0.1), np.ones((3, 2)), "1/3", 1))
    functools.reduce(operator.getitem, path[:-1], witness)[path[-1]] = value
    assert rechecked(certificate, witness).faults


def test_a_small_case_cannot_be_witnessed_in_part():
    certificate, witness = copy.deepcopy(_sloped())
    witness["wanted"] = [[0, 1]]
    for shown in witness["outputs"]:
        shown |= {"capped": True, "extremes": False}
        for name in ("rows", "values", "high", "low", "radius", "allowance"):
            shown[name].pop()
    assert "the caps allow" in str(rechecked(certificate, witness).faults)


def test_a_nan_cannot_be_called_undecided_where_nothing_overflows():
    certificate, witness = witnessed(simple([[0.5]], [[1]], 1, 1), [np.nan])
    certificate["outputs"][0] |= {"violations": 0, "undecided": 1, "verdict": "undecided"}
    assert "violations" in str(rechecked(certificate | {"verdict": "undecided"}, witness).faults)


@pytest.fixture(scope="module")
def ring():
    return witnessed(cases.load("ring-10k-q4").problem)


def test_a_large_case_says_what_is_left(ring):
    log = rechecked(*ring)
    assert log.faults == [] and log.rows >= len(ring[0]["outputs"][0]["audit"]["rows"]) > 20
    assert any("outside the witnessed ones" in what for what in log.left)


@pytest.mark.parametrize(
    "path",
    [
        ("plan", "truncation"),
        ("plan", "bounds", 2, "truncation"),
        *(("outputs", 0, name, 1) for name in ("max_abs", "max_ulp", "error_over_allowance")),
        *(("outputs", 0, name, 1) for name in ("frobenius", "relative")),
        ("outputs", 0, "audit", "frobenius", 1),
        ("outputs", 0, "audit", "floor", "max_abs"),
        ("outputs", 0, "correctly_rounded"),
    ],
)
def test_a_large_case_is_held_to_its_witnessed_rows(ring, path):
    assert rechecked(changed(ring[0], path, lambda x: x * 0.999), ring[1]).faults


def test_a_cone_is_not_taken_from_another_witness(ring):
    certificate, witness = ring
    assert rechecked(certificate, witness).faults == []
    forged = changed(witness, ("evidence", "operator", "17", 1, 0), lambda a: a * 1.001)
    assert "outside the prover's enclosure" in str(rechecked(certificate, forged).faults)


def test_rows_past_the_cap_are_listed_and_not_passed_over(monkeypatch):
    monkeypatch.setattr("verify.replay.shapes.CONE_NUMBERS", 20)
    log = rechecked(*witnessed(draw("hub")))
    assert (log.faults, log.rows) == ([], 0)
    assert any("cones the witness does not hold" in what for what in log.left)
