from pathlib import Path

import numpy as np
import pytest

import verify as api
from tests.support.quick import checked
from tests.support.rows import judged
from tests.support.scans import ORDERS, drawn, in_sums, scan_case, serial, tree
from verify.checking.functions import faults
from verify.operations import cases


def test_ones_that_stall_at_2048_fail():
    x = np.ones(4096, np.float16)
    y = np.cumsum(x)
    assert y[-1] == 2048
    certificate = api.check(api.Scan(x), y)
    assert certificate.verdict == "fail"
    assert "sums kept in 16 bits" in certificate.to_json()
    assert api.check(api.Scan(x), np.cumsum(x, dtype="f4").astype("f2")).verdict == "pass"


def test_an_undeclared_depth_leaves_three_verdicts():
    x = np.array([[1] + [2.0**-24] * 999], np.float32)
    y = serial(x)
    found = judged(scan_case(x), y)
    assert found.verdict == "suspect" and "needs depth 999" in found.reason
    assert judged(scan_case(x), tree(x)).verdict == "pass"
    assert judged(scan_case(x), y - np.float32(1e-4) * (y.cumsum() > 9)).verdict == "fail"
    declared = [judged(scan_case(x, depth=d), y).verdict for d in (998, 999, "any")]
    assert declared == ["fail", "pass", "pass"]


def verdict_of(x, y):
    return api.check(api.Scan(x), y.astype("f4"), backend="cpu", budget=1, rows=[0]).verdict


@pytest.mark.parametrize("family", ["drifting", "centred"])
def test_a_long_scan_that_turns_exclusive_is_no_pass_though_a_serial_loop_is(family):
    """On drifting data the two errors are of one size."""
    x = drawn(family, (1, 200_000), "float32")
    y = np.cumsum(x, axis=1, dtype="f8")
    y[:, 100_000:] -= x[:, 100_000:]
    assert (verdict_of(x, y), verdict_of(x, serial(x))) == ("suspect", "pass")


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_equal_terms_may_drift_at_any_scale(scale):
    x = np.full((1, 3000), 0.1 * scale)
    assert {judged(scan_case(x, depth="any"), order(x)).verdict for order in ORDERS} == {"pass"}


@pytest.mark.parametrize("name", ["scan-faults-f16", "scan-faults-bf16"])
def test_each_planted_fault_fails_both_ways_and_no_correct_order_does(cpu, name):
    case = cases.load(name)
    correct, *planted = rows = faults.survey(case, cpu, probes=True)
    assert (correct.verdict, correct.probes) == ("pass", "pass")
    assert [(row.verdict, row.probes) for row in planted] == [("fail", "fail")] * 7
    assert faults.totals(rows) == {"caught": 7, "suspect": 0, "undecided": 0, "missed": 0}
    assert not all(row.assert_close for row in planted)
    x = case.problem.storage.store(case.problem.input)
    assert {judged(case, in_sums(order, x)).verdict for order in ORDERS} == {"pass"}


def test_suspect_faults_are_counted_apart(verify):
    Path("wide.toml").write_text(
        'operation = "scan"\ngenerate = { family = "drifting", rows = 1, width = 16384 }\n'
    )
    found = verify("faults", "wide.toml", "--no-probes", "--json", "--backend=cpu").json
    skipped = next(row for row in found["faults"] if row["fault"] == "one skipped element")
    assert skipped["verdict"] == "suspect" and found["totals"]["suspect"] >= 1
    assert sum(found["totals"].values()) == len(found["faults"]) - 1


@pytest.mark.parametrize("storage", ["float16", "bfloat16", "float32"])
@pytest.mark.parametrize("order", ORDERS)
def test_correct_functions_pass_their_probes(order, storage):
    problem = api.Scan(drawn("drifting", (2, 300), storage))
    certificate = api.check(problem, lambda x: in_sums(order, x), backend="cpu")
    assert certificate.verdict == "pass", certificate.reason


def test_bias_tells_a_truncating_store_from_a_correct_one():
    case = cases.load("scan-4x8192-bf16")
    named = {fault.name: fault.function for fault in case.plan().faults()}
    right, wrong = (
        judged(case, named[name](case.problem.input)[0]).outputs[0]
        for name in ("no fault", "a store that truncates")
    )
    assert right.correctly_rounded == 1 and abs(right.bias.outward) < 0.01
    assert 0.45 < wrong.correctly_rounded < 0.55 and -0.55 < wrong.bias.outward < -0.45


def test_a_sum_beyond_the_range_is_explained():
    x = np.array([[60000, 60000, -60000, 1], [1, 2, 3, 4]], np.float16)
    y = in_sums(serial, x)
    found = judged(scan_case(x), y)
    assert found.verdict == "undecided"
    assert "row 0, column 1 is 120000, beyond float16's 65504" in found.reason
    for place, value in [((0, 1), 65504), ((0, 1), -np.inf), ((0, 2), np.inf), ((1, 3), 11)]:
        wrong = y.copy()
        wrong[place] = value
        assert judged(scan_case(x), wrong).verdict == "fail"


def test_a_narrow_result_is_excused_only_where_it_may_overflow():
    x = np.array([[65504, 30], [1, 1]], "f4")
    y = np.array([[65504, np.inf], [1, 2]], "f2")
    for accept in (None, {"max_ulp": 1}):
        found = judged(api.Scan(x, result="float16", accept=accept)._case, y)
        assert found.verdict == "undecided" and "row 0, column 0" in found.reason
    for place, value in (((1, 0), np.nan), ((1, 1), np.inf), ((0, 1), -np.inf)):
        wrong = y.copy()
        wrong[place] = value
        assert judged(api.Scan(x, result="float16")._case, wrong).verdict == "fail"


def test_the_bound_holds_where_only_the_sum_of_sizes_overflows():
    case = scan_case(np.array([1e308, -1e308]))
    verdicts = [judged(case, np.array([1e308, last])).verdict for last in (0, 2.2e292, 2.3e292)]
    assert verdicts == ["pass", "suspect", "fail"]


def test_probes_keep_their_gaps_small_and_fill_the_first_axis():
    spread = api.Scan(np.ones((1, 4), "f4"), layout={"step": 100_000})
    assert api.check(spread, lambda x: x.cumsum(-1), backend="cpu").verdict == "pass"
    stacked = api.Scan(np.ones((1, 6, 32), "f4"))
    found = api.check(stacked, lambda x: x[:1].cumsum(-1) + 0 * x, backend="cpu")
    assert found.function.probes.failure


def test_a_scans_margin_covers_a_smooth_drift():
    x = np.random.default_rng(1).normal(size=(4, 65536)).astype("f4")
    problem, y = api.Scan(x), x.astype(float).cumsum(1)
    margin, drift = checked(problem, y.astype("f4")).outputs[0].margin, np.linspace(0, 1, 65536)
    drift *= 1.5 * margin.relative * np.linalg.norm(y) / np.linalg.norm(2 * drift)
    assert checked(problem, (y + drift).astype("f4")).verdict != "pass"
