"""References: no honest certificate is refused, and no forged witness is accepted."""

import base64
import copy
import functools
import random

import numpy as np
import pytest

import verify
from tests.support.packets import as_tables, rechecked
from tests.support.references import rotations
from verify.checking import checks
from verify.checking.checked import Options
from verify.errors import DefectError
from verify.evidence.packets.witness import Witness
from verify.evidence.report.consistency import contradictions
from verify.graph import chains
from verify.numerics.formats import RESULT_FORMATS
from verify.replay.formats import REFERENCE_FORMATS
from verify.replay.reference import choice

torch = pytest.importorskip("torch")
F = torch.nn.functional


def draw(*shape, dtype=torch.float32):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape))).to(dtype)


def witnessed(function, args, kernel=None, budget=10, **keys):
    case = verify.Reference(function, args, **keys)._case
    options = Options("cpu", probes=False, budget=budget, observer=Witness)
    checked = checks.check_kernel(case, kernel or function, options).amended(kernel="mine.py:fused")
    assert not list(contradictions(checked.certificate))
    return as_tables(checked)


def is_left(log, words):
    return any(words in what for what in log.left)


def rms_norm(x, w):
    h = x.float()
    return (h * torch.rsqrt(h.square().mean(-1, keepdim=True) + 1e-6)).to(x.dtype) * w


def attention(q, k, v):
    return F.scaled_dot_product_attention(q, k, v, is_causal=True)


HONEST = {
    "norm": (rms_norm, (draw(3, 8, dtype=torch.bfloat16), draw(8, dtype=torch.bfloat16)), True),
    "attention": (attention, (draw(1, 2, 5, 4), draw(1, 2, 5, 4) / 2, draw(1, 2, 5, 3)), True),
    "loss": (
        F.cross_entropy,
        (draw(4, 7, dtype=torch.float64), torch.tensor([1, 6, -100, 0])),
        True,
    ),
    "convolution": (F.conv2d, (draw(1, 2, 5, 4), draw(3, 2, 2, 3)), True),
    "erf": (torch.erf, (draw(3, 5, dtype=torch.float16),), False),
    "indices": (lambda x: (*(3 * x).sort(), x.argmax(1), x > 0), (draw(3, 6),), False),
    "mask": (lambda x: x.masked_fill(x < -1, -torch.inf).log_softmax(-1), (draw(4, 6),), False),
    "e4m3": (lambda x: (3 * x).to(torch.float8_e4m3fn), (draw(3, 5),), False),
    "e5m2": (lambda x: (3 * x).to(torch.float8_e5m2), (draw(3, 5),), False),
    "zero": (lambda x: x.softmax(-1).sum(-1) - 1, (draw(3, 5),), False),
}


@functools.cache
def honest(name):
    function, args, backward = HONEST[name]
    return witnessed(function, args, backward=backward)


@pytest.mark.parametrize("name", HONEST)
def test_a_small_case_is_recomputed_whole(name):
    certificate, witness = honest(name)
    log = rechecked(certificate, witness)
    assert (log.verdict, log.faults) == ("pass", [])
    assert log.rows == sum(len(shown["rows"]) for shown in witness["outputs"])
    assert not is_left(log, "the truth of")
    assert is_left(log, "allowance")
    assert all(output["audit"]["proved_bits"] > 300 for output in certificate["outputs"])


@pytest.mark.parametrize(
    ("spoil", "accept", "verdict"),
    [
        (lambda y: y * 1.5, None, "fail"),
        (lambda y: y * (1 + 1e-5), None, "suspect"),
        (lambda y: y / (y > y.min()), None, "fail"),
        (lambda y: y[1:], None, "fail"),
        (lambda y: y, {"relative": "1e-4"}, "pass"),
        (lambda y: y, {"max_ulp": 0}, "fail"),
    ],
)
def test_every_verdict_replays(spoil, accept, verdict):
    args = draw(3, 500), draw(500, 2)
    log = rechecked(*witnessed(torch.mm, args, lambda a, b: spoil(a @ b), accept=accept))
    assert (log.verdict, log.faults) == (verdict, [])


def by_hand(x):
    terms = (x - x.amax(-1, keepdim=True)).exp()
    return terms / terms.sum(-1, keepdim=True)


@pytest.mark.parametrize("softmax", [lambda x: x.softmax(-1), by_hand])
def test_a_softmax_has_one_factor_for_each_row(softmax):
    def spoiled(x):
        y = softmax(x)
        y[1, 77] *= 1.00002
        return y

    x = draw(2, 2000)
    right, _ = witnessed(softmax, (x,), lambda x: (x - x.logsumexp(-1, keepdim=True)).exp(), 1)
    assert right["verdict"] == "pass" and right["outputs"][0]["common_factor"]["fits"]
    certificate, witness = witnessed(softmax, (x,), spoiled, 1)
    (output,), log = certificate["outputs"], rechecked(certificate, witness)
    assert "no one factor fits row 1" in output["reason"] and not output["violations"]
    assert (log.verdict, log.faults) == ("fail", [])
    output["common_factor"]["fits"] = True
    assert "common_factor" in rechecked(certificate, witness).faults[0]


def test_a_large_case_is_recomputed_in_part(monkeypatch):
    monkeypatch.setattr(choice, "GRAPH_WORK", 10_000 * choice.GRAPH_LEAF_WORK)
    certificate, witness = witnessed(torch.mm, (draw(70, 1000), draw(1000, 90)))
    log, (output,) = rechecked(certificate, witness), certificate["outputs"]
    assert (log.verdict, log.faults) == ("pass", [])
    assert log.rows > 0
    assert is_left(log, "whose cones do not fit")
    assert sum(len(leaf["gaps"]) for leaf in witness["evidence"]["leaves"].values()) <= 10_000
    assert output["worst"]["row"] in output["audit"]["rows"]
    assert output["worst"]["column"] in output["audit"]["columns"]


def test_a_cut_and_a_cone_that_does_not_fit_are_both_said(monkeypatch):
    monkeypatch.setattr(choice, "GRAPH_WORK", 10_000)
    args = draw(1, 1, 4, 64), draw(1, 1, 1000, 64), draw(1, 1, 1000, 2)
    certificate, witness = witnessed(F.scaled_dot_product_attention, args, budget=1)
    log, audit = rechecked(certificate, witness), certificate["outputs"][0]["audit"]
    assert (log.verdict, log.faults, log.rows) == ("pass", [], 0)
    assert (audit["cone"]["complete"], 20 < audit["proved_bits"] < 53) == (False, True)
    assert is_left(log, "cut its cones")
    assert is_left(log, "a whole output")
    witness["evidence"]["nodes"].popitem()
    assert "leaves out node" in rechecked(certificate, witness).faults[0]


def test_an_estimated_truth_replays_with_no_finite_allowance():
    w = torch.linalg.qr(draw(8, 8))[0].contiguous()
    certificate, witness = witnessed(rotations, (draw(1, 8), w))
    log = rechecked(certificate, witness)
    assert (certificate["truth"], log.verdict, log.faults) == ("estimated", "pass", [])
    assert is_left(log, "estimated truth")
    witness["outputs"][0]["allowance"][0][0] = 1.0
    assert "an estimated truth has a finite allowance" in rechecked(certificate, witness).faults


@pytest.mark.parametrize("accept", [{"relative": "1e-30"}, {"max_abs": "1e-30"}])
def test_a_limit_that_an_estimated_truth_exceeds_replays_as_suspect(accept):
    args = draw(1, 8), torch.linalg.qr(draw(8, 8))[0].contiguous()
    certificate, witness = witnessed(rotations, args, budget=1, accept=accept)
    log = rechecked(certificate, witness)
    assert (certificate["truth"], log.verdict, log.faults) == ("estimated", "suspect", [])


def test_an_error_of_a_quarter_of_the_truth_replays_as_undecided():
    def cancelling(x):
        return (x + 100) * 1.01 - 101

    args = (draw(3, 5, dtype=torch.bfloat16),)
    log = rechecked(*witnessed(cancelling, args, lambda x: 1.4 * cancelling(x), budget=1))
    assert (log.verdict, log.faults) == ("undecided", [])


def test_the_audit_catches_a_defect_in_the_enclosure(monkeypatch):
    """It is far too small for a float32 kernel to show."""
    plain = chains.enclose

    def spoiled(*given):
        return [own._replace(high=own.high * (1 + 1e-12)) for own in plain(*given)]

    monkeypatch.setattr(chains, "enclose", spoiled)
    with pytest.raises(DefectError, match="Arb and the enclosure are disjoint"):
        witnessed(torch.tanh, (draw(3, 4),))


def _node(witness, primitive):
    return next(node for node in witness["evidence"]["nodes"].values() if node[0] == primitive)


def _scale_leaves(witness, primitive):
    for number, leaf in witness["evidence"]["leaves"].items():
        if witness["evidence"]["nodes"][number][0] == primitive:
            values = np.frombuffer(base64.b64decode(leaf["values"])) * (1 + 1e-6)
            leaf["values"] = base64.b64encode(values.tobytes()).decode()


def _shift_ball(witness):
    witness["outputs"][0]["low"][1][2] += 1e-11


def _keep_one_element(witness):
    witness["wanted"][0][1:] = []


FORGERIES = {
    "a ball": (_shift_ball, "outside the prover's enclosure"),
    "an input": (lambda w: _scale_leaves(w, "input"), "is not the hash"),
    "a constant": (lambda w: _scale_leaves(w, "constant"), "outside the prover's enclosure"),
    "no leaves": (lambda w: w["evidence"]["leaves"].clear(), "leaves out elements"),
    "no nodes": (lambda w: w["evidence"]["nodes"].clear(), "leaves out node"),
    "no evidence": (lambda w: w["evidence"].clear(), "KeyError"),
    "no outputs": (lambda w: w["evidence"]["outputs"].clear(), "not the graph's"),
    "nothing wanted": (lambda w: w["wanted"].clear(), "ValueError"),
    "fewer wanted": (_keep_one_element, "not the witnessed ones"),
    "the worst last": (lambda w: w["wanted"][0].reverse(), "most wanted"),
    "a cycle": (lambda w: _node(w, "sqrt")[1].__setitem__(0, 10**6), "out of range"),
    "a function": (lambda w: _node(w, "sqrt").__setitem__(0, "exp"), "does not count"),
    "a method": (lambda w: _node(w, "sqrt").__setitem__(0, "run"), "unknown primitive"),
    "a vast shape": (lambda w: _node(w, "input").__setitem__(2, [10**18] * 2), "larger than"),
}


@pytest.mark.parametrize("name", FORGERIES)
def test_a_forged_witness_is_refused(name):
    (certificate, witness), (forge, words) = copy.deepcopy(honest("norm")), FORGERIES[name]
    forge(witness)
    assert words in " ".join(rechecked(certificate, witness).faults)


@pytest.mark.parametrize("field", ["verdict", "error_over_expected"])
def test_a_suspect_result_cannot_be_called_a_pass(field):
    args = draw(3, 500), draw(500, 2)
    certificate, witness = witnessed(torch.mm, args, lambda a, b: a @ b * (1 + 1e-5))
    certificate["verdict"] = certificate["outputs"][0]["verdict"] = "pass"
    certificate["outputs"][0][field] = "pass" if field == "verdict" else None
    assert "not pass" in " ".join(rechecked(certificate, witness).faults)


def _places(table):
    for key, value in enumerate(table):
        yield table, key
        if isinstance(value, list):
            yield from _places(value)


@pytest.mark.parametrize("name", ["loss", "convolution", "indices"])
def test_a_damaged_graph_is_refused_or_gives_the_same_truth(name):
    """Nothing else is raised, and nothing hangs."""
    pick, refused = random.Random(name).choice, 0
    for _ in range(30):
        certificate, witness = copy.deepcopy(honest(name))
        holder, key = pick([*_places(pick([*witness["evidence"]["nodes"].values()]))])
        holder[key] = pick([0, -1, 2, 10**9, 2**61, 0.5, None, "x", [], [10**9], {}])
        refused += bool(rechecked(certificate, witness).faults)
    assert refused >= 15


@pytest.mark.parametrize("name", REFERENCE_FORMATS)
def test_the_formats_are_the_provers(name):
    ours, theirs = REFERENCE_FORMATS[name], RESULT_FORMATS[name]
    assert (ours.unit, ours.eta, ours.largest) == (theirs.unit, theirs.eta, theirs.largest)
