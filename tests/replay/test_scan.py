"""The replay of a scan: no honest certificate is refused, and no forgery is accepted."""

import base64
import copy

import msgspec
import numpy as np
import pytest

from tests.support.packets import rechecked
from tests.support.rows import witnessed
from tests.support.scans import drawn, in_sums, scan_case, serial
from verify.replay.log import Log
from verify.replay.scan.choice import recheck_choice


@pytest.mark.parametrize("shape", [(2, 40), (9, 1024)])
@pytest.mark.parametrize(
    ("family", "given", "keys"),
    [
        ("mixed", "float16", {}),
        ("mixed", "bfloat16", {"flush": True, "model": "h100"}),
        ("mixed", "float32", {"depth": "any", "model": "h100", "layout": {"offset": 4}}),
        ("mixed", "float64", {"depth": 30}),
        ("centred", "float64", {"storage": "float16", "model": "rtx4060-laptop"}),
        ("cancelling", "float32", {"accumulate": "bfloat16"}),
        ("subnormal", "float16", {"accumulate": "float64", "layout": {"step": 2}}),
        ("near-overflow", "bfloat16", {}),
        ("drifting", "float16", {"accept": {"max_ulp": 1}}),
    ],
)
def test_an_honest_certificate_is_confirmed(shape, family, given, keys):
    x = drawn(family, shape, given)
    case = scan_case(x, **keys)
    with np.errstate(all="ignore"):
        for y in (None, in_sums(serial, x, np.float16)):
            log = rechecked(*witnessed(case, y))
            assert not log.faults and log.rows


def test_a_narrower_result_is_confirmed():
    log = rechecked(*witnessed(scan_case(np.array([[1, 2, 3]], "f4")), np.array([[1, 3, 6]], "f2")))
    assert (log.verdict, log.faults) == ("pass", [])


def test_a_fail_cannot_be_forged_into_an_open_question():
    x = np.ones((1, 32), "f4")
    certificate, witness = witnessed(scan_case(x), np.where(serial(x) == 21, 1000, serial(x)))
    witness["outputs"][0]["outer"][0][20] = "inf"
    certificate["verdict"] = "undecided"
    certificate["outputs"][0] |= {"verdict": "undecided", "violations": 0, "undecided": 1}
    assert "any order" in rechecked(certificate, witness).faults[0]


def test_a_result_that_is_suspect_by_its_depth_is_confirmed():
    x = np.array([[1] + [2.0**-24] * 9999], np.float32)
    log = rechecked(*witnessed(scan_case(x), serial(x)))
    assert (log.verdict, log.faults) == ("suspect", [])


@pytest.mark.parametrize("model", [None, "h100", "rtx4060-laptop"])
def test_the_replay_chooses_as_the_planner_does(model):
    for width in [1, 8, 504, 512, 520, 1024, 2048, 2056, 4096, 4104, 8192, 16392, 65536]:
        case, log = scan_case(np.ones((3, width), "f2"), model=model), Log("")
        plan = msgspec.to_builtins(case.plan().record)
        stated = {"plan": plan, "settings": case.settings(), "provenance": {"device": ""}}
        stated |= {"kernel": "auto", "backend": "cuda", "dispatch": plan["kernel"]}
        recheck_choice(stated, case.plan().evidence([])[0]["model"], log)
        assert not log.faults, width


@pytest.fixture(scope="module")
def honest():
    return witnessed(scan_case(drawn("drifting", (3, 4096), "float16"), model="h100"))


def _another_row(_, witness):
    row = bytearray(base64.b64decode(witness["evidence"]["rows"]["0"]))
    row[2 * next(j for j in range(4096) if j not in witness["columns"])] ^= 1
    witness["evidence"]["rows"]["0"] = base64.b64encode(row).decode()


def _widened(plane):
    def change(_, witness):
        witness["outputs"][0][plane][0][-1] *= 1.0001

    return change


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        (_another_row, "outside the prover's enclosure"),
        (_widened("allowance"), "does not follow from its formula"),
        (_widened("outer"), "any order"),
        (lambda c, w: w["evidence"]["rows"].pop("1"), "most wanted"),
        (lambda c, w: c["plan"].update(kernel="cub-128", threads=128), "the choice is"),
        (lambda c, w: c["plan"]["scores"].update(general=9.0), "scores"),
        (lambda c, w: c["plan"]["model"].update(is_this_device=True), "the plan's model"),
        (lambda c, w: c["plan"].update(depth=129), "depths"),
        (lambda c, w: w["evidence"]["model"]["times"].pop(), "the model's hash"),
        (lambda c, w: c.update(backend="cuda"), "dispatch"),
        (lambda c, w: c["inputs"].update(input="0" * 64), "inputs.input"),
    ],
)
def test_a_forgery_is_found(honest, change, fault):
    assert not rechecked(*honest).faults
    change(*(forged := copy.deepcopy(honest)))
    assert fault in "; ".join(rechecked(*forged).faults)
