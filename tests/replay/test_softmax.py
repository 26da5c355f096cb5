"""The replay of a softmax: no honest certificate is refused, and no forgery is accepted."""

import copy

import numpy as np
import pytest

from tests.support.packets import rechecked
from tests.support.rows import witnessed
from tests.support.softmaxes import drawn, in_sums, serial, softmax_case


@pytest.mark.parametrize("shape", [(1, 1), (3, 20), (9, 1024)])
@pytest.mark.parametrize(
    ("family", "given", "keys"),
    [
        ("masked", "float32", {}),
        ("mixed", "float32", {"epsilon": "1e-5", "depth": 30, "rescales": 0}),
        ("spike", "float64", {"exp_ulps": "3/2"}),
        ("spike", "bfloat16", {"epsilon": "1/3", "flush": True}),
        ("offset", "float64", {"storage": "float16"}),
        ("constant", "float16", {"accumulate": "float64", "layout": {"step": 2}}),
        ("uniform", "float32", {"accumulate": "bfloat16", "epsilon": "1e-5"}),
        ("tiny", "float16", {"accumulate": "float16"}),
        ("tail", "float32", {"accept": {"max_ulp": 100}}),
    ],
)
def test_an_honest_certificate_is_confirmed(shape, family, given, keys):
    x = drawn(family, shape, given)
    case = softmax_case(x, **keys)
    for y in (None, in_sums(serial, x, keys.get("epsilon")).astype("f2")):
        log = rechecked(*witnessed(case, y))
        assert not log.faults and log.rows


@pytest.fixture(scope="module")
def clashing():
    x = drawn("uniform", (5, 4096))
    y = serial(x.astype("f8")).astype("f4")
    y[3, 1234] *= 1.00002
    return witnessed(softmax_case(x), y)


def test_a_row_without_a_common_factor_is_confirmed(clashing):
    log = rechecked(*clashing)
    assert (log.verdict, log.faults) == ("fail", [])


def _fitting(certificate, witness):
    certificate["outputs"][0]["common_factor"]["fits"] = True


def _unasked(certificate, witness):
    certificate["outputs"][0]["common_factor"] = None


def _lenient(certificate, witness):
    _fitting(certificate, witness)
    shown = witness["outputs"][0]
    shown["unshared"] = [["inf"] * len(row) for row in shown["unshared"]]


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        (_fitting, "common_factor"),
        (_unasked, "common_factor"),
        (_lenient, "unshared"),
        (lambda c, w: c["outputs"][0].update(row_l1=[0.0, 1e-20]), "row_l1"),
        (lambda c, w: c["outputs"][0].update(row_l1=[0.5, None]), "row_l1"),
        (lambda c, w: c["settings"].update(exp_ulps="5"), "formula"),
        (lambda c, w: c["settings"].update(exp_ulps="1"), "formula"),
        (lambda c, w: c["plan"].update(rescales=0), "rescales"),
        (lambda c, w: c.update(operation="rms-softmax"), "epsilon"),
    ],
)
def test_a_forgery_is_found(clashing, change, fault):
    certificate, witness = copy.deepcopy(clashing)
    certificate["verdict"] = certificate["outputs"][0]["verdict"] = "pass"
    change(certificate, witness)
    assert fault in " ".join(rechecked(certificate, witness).faults)


def test_masks_count_as_zero_in_the_norm():
    certificate, witness = witnessed(softmax_case(np.array([[3, -np.inf, 4]], "f4")))
    assert float(witness["input_norm"][1]) == pytest.approx(5)
    assert not rechecked(certificate, witness).faults
