"""A row that is too large for a witness is rechecked in part, and a change to it is noticed."""

import copy
import math

import numpy as np
import pytest
import scipy.sparse

import verify
from tests.support import rows
from tests.support.packets import rechecked, witnessed


@pytest.fixture(
    scope="module",
    params=[
        {"coefficients": [np.array([[1, 2], [3, 4]]) / 7**k for k in range(30)]},
        {"function": "exp", "t": -1, "transform": "normalized-laplacian"},
        {"coefficients": [0.3**k for k in range(30)], "theta": "1/3"},
    ],
    ids=["matrices", "series", "direction"],
)
def small_world(request):
    a = scipy.sparse.random_array((20_000, 20_000), density=2e-4, rng=0, format="csr") / 4
    keys = request.param | ({"direction": a} if "theta" in request.param else {})
    x = np.random.default_rng(0).normal(size=(20_000, 2))
    return witnessed(verify.Filter(a + a.T, x, **keys)._case.problem)


def nudged(text):
    centre, *rest = text.split()
    return " ".join([f"{int(centre, 16) + (int(centre, 16) >> 70):x}", *rest])


def test_a_filters_row_is_rechecked_from_its_steps(small_world):
    log = rechecked(*small_world)
    assert (log.faults, log.parts) == ([], 1)


@pytest.mark.parametrize("what", ["truth", "state", "neighbour", "entry"])
def test_a_change_to_its_steps_is_noticed(small_world, what):
    certificate, witness = copy.deepcopy(small_world)
    steps = (shown := witness["outputs"][0])["steps"]
    if what == "truth":
        at = shown["rows"].index(steps["row"])
        shown["low"][at][1] += shown["high"][at][1] * 2.0**-80
    elif what == "entry":
        steps["entries"][0][0] = math.nextafter(steps["entries"][0][0], 9)
    else:
        balls = steps["states"][2] if what == "state" else steps["neighbours"]["1"][0]
        balls[1] = nudged(balls[1])
    assert "do not give its truth" in str(rechecked(certificate, witness).faults)


@pytest.mark.parametrize("epsilon", [None, 1e-5])
def test_a_wide_softmax_is_rechecked_by_its_ratios(epsilon):
    x = np.random.default_rng(0).normal(size=(1, 131_075)).astype(np.float32)
    certificate, witness = rows.witnessed(verify.Softmax(x, epsilon=epsilon)._case)
    log = rechecked(certificate, witness)
    assert (log.faults, log.rows, log.parts) == ([], 0, 1)
    witness["input"]["0"][3] += 1e-9
    assert "ratios of a softmax" in str(rechecked(certificate, witness).faults)


def test_the_summary_counts_entries_with_nothing_recomputed(verify, certify, case, monkeypatch):
    certify(case())
    assert "nothing of the truth" not in verify("replay", "packet").out
    monkeypatch.setattr("verify.replay.filter.recheck.recompute_rows", lambda *_: {})
    assert "nothing of the truth recomputed: 1" in verify("replay", "packet").out
