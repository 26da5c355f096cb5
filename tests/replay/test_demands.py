"""The replay demands all of a witness that fits the caps, and nothing that does not."""

import copy
import functools
import random

import numpy as np
import pytest

from tests.support import rows as along_rows
from tests.support.packets import forge, rechecked, witnessed
from tests.support.problems import SCALES, csr, draw, simple, thetas
from tests.support.scans import scan_case
from tests.support.series import KINDS, chebyshev, draw_chebyshev, draw_function, of_function
from tests.support.softmaxes import softmax_case
from verify.numerics.formats import FORMATS, Arithmetic
from verify.operations import cases

A, X = np.split(np.random.default_rng(0).normal(size=(4, 7)) / 4, [4], axis=1)
FILTERS = {
    "filter": lambda: simple(A, X, 1, "1/3", "1/7"),
    "derivative": lambda: simple(A, X, 1, "1/3", direction=csr(A.T), thetas=thetas("0", "1/8")),
    "chebyshev": lambda: chebyshev(simple(A + A.T, X, 1, "1/3", "1/7"), -2, 2),
    "heat": lambda: of_function(A + A.T, X, "exp", -1),
    "resolvent": lambda: of_function(A, X, "resolvent", "1/2"),
    "large": lambda: cases.load("ring-10k-q4").problem,
}
SMALL = [name for name in FILTERS if name != "large"]


@functools.cache
def _honest(name):
    found = witnessed(FILTERS[name]())
    assert rechecked(*found).faults == []
    return found


def no_rows(evidence):
    evidence["rows"] = [[] for _ in evidence["rows"]]


def one_row_less(evidence):
    evidence["rows"][-1].pop()


def no_polynomials(evidence):
    evidence["polynomials"] = None


def no_cones(evidence):
    no_rows(evidence)
    evidence.update({name: {} for name in ("operator", "direction") if evidence[name]})


def nothing(evidence):
    no_cones(evidence)
    no_polynomials(evidence)


@pytest.mark.parametrize(
    ("name", "cut"),
    [
        *((name, cut) for name in FILTERS for cut in (no_rows, one_row_less, no_polynomials)),
        *((name, no_cones) for name in SMALL),
        *((name, nothing) for name in FILTERS),
    ],
)
def test_a_filters_witness_cannot_be_emptied(name, cut):
    certificate, witness = copy.deepcopy(_honest(name))
    cut(witness["evidence"])
    assert "the caps allow" in str(rechecked(certificate, witness).faults)


def test_the_audit_cannot_be_dropped():
    certificate, witness = copy.deepcopy(_honest("large"))
    certificate["outputs"][0]["audit"] = None
    assert "no audited rows" in str(rechecked(certificate, witness).faults)


@pytest.mark.parametrize("width", [4, 3000])
@pytest.mark.parametrize("build", [scan_case, softmax_case])
def test_whole_rows_cannot_be_left_out(build, width):
    certificate, witness = along_rows.witnessed(build(np.random.default_rng(0).random((3, width))))
    assert rechecked(certificate, witness).faults == []
    del witness["evidence"]["rows"]["2"]
    assert "the whole rows are not the most wanted ones" in rechecked(certificate, witness).faults


@pytest.mark.parametrize("columns", [None, list(range(8200))])
@pytest.mark.parametrize("build", [scan_case, softmax_case])
def test_rows_cannot_be_crowded_out_by_columns(build, columns):
    certificate, witness = along_rows.witnessed(build(np.random.default_rng(0).random((2, 9000))))
    del witness["columns"]
    witness |= {"wanted": [[]], "input": {}} | ({"columns": columns} if columns else {})
    witness["evidence"]["rows"] = {}
    (shown,) = witness["outputs"]
    planes = {"rows", "values", "high", "low", "radius", "allowance", "outer", "unshared"}
    shown |= {name: [] for name in planes & shown.keys()} | {"capped": True, "extremes": False}
    certificate["outputs"][0]["audit"]["columns"] = columns
    assert "too many columns" in str(rechecked(certificate, witness).faults)


def test_a_full_replay_demands_the_cones_of_a_large_operator(verify, certify):
    certify("ring-10k-q4", "--budget=1")
    forge("packet", "witness", lambda witness: no_cones(witness["evidence"]))
    ran = verify("replay", "packet", "--full")
    assert ran.status == 1 and "witness.evidence.operator" in ran.out


@pytest.mark.parametrize("seed", range(9))
def test_an_honest_witness_is_whole_under_any_caps(seed, monkeypatch):
    pick = random.Random(seed).choice
    monkeypatch.setattr("verify.replay.shapes.CONE_NUMBERS", pick([30, 100, 10**6]))
    monkeypatch.setattr("verify.replay.shapes.CONE_PRODUCTS", pick([300, 3000, 30_000]))
    problem = [draw, draw_chebyshev, lambda family, seed: draw_function(family, "exp", seed)]
    assert rechecked(*witnessed(problem[seed % 3](pick(KINDS[:-1]), seed=seed))).faults == []


@pytest.mark.parametrize("seed", range(12))
def test_the_replay_expects_no_fewer_digits_of_a_series_than_the_prover(seed, monkeypatch):
    pick, digits = random.Random(seed).choice, []
    for module in ("operations.filter.series.planned", "replay.filter.demands"):
        name = f"verify.{module}.series_slowness"
        monkeypatch.setattr(name, lambda found: digits.append(found) or 2)
    kinds = [pick(list(FORMATS.values())) for _ in range(2)]
    problem = [
        lambda: draw_chebyshev(pick(KINDS), pick(list(SCALES)), seed),
        lambda: draw_chebyshev(pick(KINDS), "plain", seed, Arithmetic(*kinds, flush=True)),
        lambda: draw_function(pick(KINDS), pick(["exp", "resolvent"]), seed),
    ][seed % 3]()
    assert rechecked(*witnessed(problem)).faults == []
    assert len(digits) == 2 and digits[0] <= digits[1]


def test_only_many_coefficients_can_be_too_long_to_hold(monkeypatch):
    monkeypatch.setattr("verify.operations.filter.evidence.COEFFICIENT_BYTES", 0)
    for count, rows in ((512, 1), (513, 0)):
        log = rechecked(*witnessed(simple(A[:1, :1], X[:1], *["1/3"] * count)))
        assert (log.faults, log.rows) == ([], rows)
