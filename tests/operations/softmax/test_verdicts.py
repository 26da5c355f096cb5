import itertools
from fractions import Fraction

import numpy as np
import pytest
import scipy.special

import verify as api
from tests.support import kernels
from tests.support.rows import judged
from tests.support.softmaxes import FORMS, drawn, in_sums, online, serial, softmax_case, true_spans
from verify.checking.functions import faults
from verify.operations import cases
from verify.operations.softmax.families import FAMILIES

KINDS = [(f, e) for f, e in itertools.product(FAMILIES, (None, "1e-5")) if f != "masked" or not e]


@pytest.mark.parametrize(("family", "epsilon"), KINDS)
@pytest.mark.parametrize("storage", ["float16", "bfloat16", "float32", "float64"])
def test_correct_forms_pass_at_their_own_order(family, epsilon, storage):
    x, sums = drawn(family, (3, 70), storage), "f8" if storage == "float64" else "f4"
    problem = api.Softmax(x, epsilon=epsilon, arithmetic={"depth": "any", "rescales": 70})
    for form in FORMS:
        found = api.check(problem, in_sums(form, x, epsilon, sums), backend="cpu", rows=[0])
        assert found.verdict == "pass", (form, found.reason)


@pytest.mark.parametrize(
    "keys",
    [{"storage": "float16"}, {"accumulate": "float32"}, {"storage": "float32", "flush": True}],
)
@pytest.mark.parametrize("epsilon", [None, "1e-5"])
def test_rounding_the_input_is_allowed_for(keys, epsilon):
    x = drawn("mixed", (3, 50), "float64") + 30
    y = in_sums(serial, x.astype(keys.get("storage", "f4")), epsilon)
    assert judged(softmax_case(x, epsilon, depth="any", **keys), y).verdict == "pass"


def test_published_figures_hold_the_exact_errors():
    x = drawn("masked", (3, 40))
    y = in_sums(serial, x)
    (output,) = judged(softmax_case(x), y).outputs
    errors = [
        [abs(Fraction(float(v)) - low) for v, (low, _) in zip(own, true_spans(row), strict=True)]
        for row, own in zip(x, y, strict=True)
    ]
    for (low, high), due in (
        (output.row_l1, max(map(sum, errors))),
        (output.max_abs, max(map(max, errors))),
    ):
        assert low <= due <= high <= low * (1 + 1e-12)


def test_an_undeclared_order_leaves_three_verdicts():
    x = np.array([[0] + [-17] * 9999], "f4")  # Each term is under half an ulp of the first.
    y = serial(x)
    found = judged(softmax_case(x), y)
    assert found.verdict == "suspect" and "needs depth 6905," in found.reason
    verdicts = [judged(softmax_case(x, depth=d), y).verdict for d in (100, 6905, "any")]
    assert verdicts == ["fail", "pass", "pass"]
    assert judged(softmax_case(x), y * np.float32(1.01)).verdict == "fail"


@pytest.mark.parametrize("spread", [1, 10])
def test_a_wide_softmax_that_is_off_by_a_small_factor_is_no_pass(spread):
    x = np.random.default_rng(0).normal(0, spread, (1, 65536)).astype("f4")
    y = scipy.special.softmax(x.astype("f8"), 1)
    results = ((y * factor).astype("f4") for factor in (1, 1 + 2e-5, 1 - 2e-5))
    found = (api.check(api.Softmax(x), own, backend="cpu", budget=1) for own in results)
    assert [own.verdict for own in found] == ["pass", "suspect", "suspect"]


def test_the_drift_of_a_serial_loop_passes_but_excuses_no_other_factor():
    x = drawn("uniform", (1, 9000))
    y, truth = serial(x), scipy.special.softmax(x.astype("f8"), 1)
    assert 135 < (y.sum(dtype="f8") - 1) * 2**24 < 200
    mirrored = (2 * truth - y).astype("f4")
    assert [judged(softmax_case(x), own).verdict for own in (y, mirrored)] == ["pass", "suspect"]


@pytest.mark.parametrize(
    ("offset", "shape", "verdict"),
    [
        (0, (50, 3), "pass"),
        (20, (50, 1000), "pass"),
        (500, (50, 30), "suspect"),
        (1e4, (50, 30), "fail"),
    ],
)
def test_a_softmax_by_logsumexp_passes_until_its_maximum_costs_it_digits(offset, shape, verdict):
    x = drawn("uniform", shape) + np.float32(offset)
    found = judged(softmax_case(x), np.exp(x - scipy.special.logsumexp(x, 1, keepdims=True)))
    assert found.verdict == verdict and ("logsumexp" in found.reason) == (verdict == "suspect")


def test_a_rescale_at_each_step_is_never_failed_undeclared():
    x = (np.arange(3000, dtype="f4") / 2**14)[None]
    y = online(x) * np.float32(1 + 3000 * 4 * 2.0**-24)  # As if each exp were 2 ulps low.
    found = judged(softmax_case(x, depth="any"), y)
    assert found.verdict == "suspect" and "rescales" in found.reason
    verdicts = [judged(softmax_case(x, depth="any", rescales=n), y).verdict for n in (1, 3000)]
    assert verdicts == ["fail", "pass"]


def test_no_depth_excuses_a_row_without_a_common_factor(backend):
    x = drawn("uniform", (2, 50_000))
    y, case = scipy.special.softmax(x, 1), softmax_case(x, depth="any")
    (scaled,) = judged(case, y * np.float32(1.001), backend.name).outputs
    assert (scaled.verdict, scaled.violations, scaled.common_factor.fits) == ("suspect", 0, True)
    y[1, 77] *= 1.00002
    found = judged(case, y, backend.name)
    (output,) = found.outputs
    assert (found.verdict, output.violations) == ("fail", 0) and "column 77" in found.reason
    assert (output.common_factor.row, output.diagnosis.worst[0].column) == (1, 77)
    assert judged(softmax_case(x, accept={"relative": "1e-5"}), y, backend.name).verdict == "pass"


@pytest.mark.parametrize("name", ["softmax-faults", "rms-softmax-faults"])
def test_each_planted_fault_fails_both_ways(backend, name):
    correct, *planted = faults.survey(cases.load(name), backend, probes=True)
    assert (correct.verdict, correct.probes) == ("pass", "pass")
    assert [(row.verdict, row.probes) for row in planted] == [("fail", "fail")] * 6


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        ("rms-softmax-2x131075", "256 terms missing from the denominator"),
        ("softmax-2x131075", "exponentials in float16"),
        ("rms-softmax-tiny", "no epsilon"),
        ("softmax-2x131075", "a missed tail"),
        ("softmax-masked", "NaN from a masked tile"),
        ("softmax-1x393216", "all zeros"),
        ("rms-softmax-1x393216", "a few elements scaled by 1.003"),
    ],
)
def test_a_fault_fails_on_the_case_that_is_made_for_it(name, fault):
    problem = api.load(name)
    plan = problem._case.plan()
    (y,) = next(f for f in plan.faults() if f.name == fault).run(plan.calls()[0])
    assert api.check(problem, y.astype("f4"), backend="cpu", rows=[0], budget=1).verdict == "fail"
    assert fault != "all zeros" or np.allclose(y, plan.faults()[0].run(plan.calls()[0]), 0, 1e-5)


@pytest.mark.parametrize("library", ["numpy", "scipy", "torch"])
def test_libraries_pass_on_every_family(library):
    functions = {"numpy": kernels.softmax, "scipy": lambda x: scipy.special.softmax(x, -1)}
    function, wrap = functions.get(library, lambda x: x.softmax(-1)), np.asarray
    if library == "torch":
        wrap = pytest.importorskip("torch").from_numpy
    x = drawn("uniform", (2, 131072))
    found = api.check(api.Softmax(wrap(x)), function, backend="cpu", budget=1)
    assert found.verdict == "pass" and len(found.function.probes.passed) == 12, found.reason
    for family in FAMILIES:
        x = wrap(np.asfortranarray(drawn(family, (4, 3000))))
        assert api.check(api.Softmax(x), function(x), backend="cpu", rows=[0]).verdict == "pass"


def test_a_truncating_store_fails():
    x = drawn("uniform", (2, 500), "bfloat16")
    y = (serial(x.astype("f4")).view("u4") >> 16).astype("u2").view(x.dtype)
    assert judged(softmax_case(x), y).verdict == "fail"


def test_squares_that_overflow_are_explained_and_other_rows_judged(backend):
    x = np.array([[1, 2, 3], [3e19, -3e19, 0]], "f4")
    y = in_sums(serial, x, "1e-5")
    found = judged(softmax_case(x, "1e-5"), y, backend.name)
    assert found.verdict == "undecided" and "row 1" in found.reason
    y[0, 0] = np.nan
    assert judged(softmax_case(x, "1e-5"), y, backend.name).verdict == "fail"


def test_arb_decides_an_exact_limit():
    x = np.zeros((1, 4), "f4")
    assert judged(softmax_case(x, accept={"max_abs": 0}), x + 0.25).verdict == "pass"


@pytest.mark.parametrize("rescales", [None, 8, 100, np.int64(8), "any"])
def test_merges_with_empty_lanes_fail_no_probe(rescales):
    count = 100 if rescales == 100 else 8

    def merged(x):
        """As if each merge's exp(0) were nearly 4 ulps high."""
        y = scipy.special.softmax(x.astype("f8"), -1) / (1 + 7.9 * 2.0**-24) ** count
        return y.astype("f4")

    declared = {} if rescales is None else {"rescales": rescales}
    found = api.check(
        api.Softmax(drawn("uniform", (1, 9)), arithmetic=declared), merged, backend="cpu"
    )
    # No library's exp(0) is off, so that is not expected. But no bound rules it out.
    assert found.verdict == "suspect"


def test_an_epsilon_that_vanishes_excuses_a_nan():
    x = np.zeros((1, 8), "f4")
    found = judged(softmax_case(x, "1e-50"), x * np.nan)
    assert found.verdict == "undecided" and "scale may overflow" in found.reason


def test_an_input_too_coarse_for_its_type_is_explained():
    x = np.array([[3e4 + 0.3, 3e4, 0]])
    found = judged(softmax_case(x, "1e-5", accumulate="float16", storage="float16"), x * 0 + 0.25)
    assert found.verdict == "undecided" and "no bound" in found.reason


def test_a_flushed_result_is_named_and_can_be_declared():
    x = np.array([[0] * 8 + [-85.5]], "f4")
    y = np.array([[0.125] * 8 + [0]], "f4")
    assert "declare flush" in judged(softmax_case(x), y).outputs[0].diagnosis.causes[0]
    assert judged(softmax_case(x, flush=True), y).verdict == "pass"


def test_flushed_results_fit_their_rows_factor():
    x = drawn("uniform", (3, 300), "float16")
    y = in_sums(serial, x)
    y[y < 2.0**-14] = 0
    assert judged(softmax_case(x, flush=True, depth="any"), y).verdict == "pass"


def test_a_scale_applied_by_division_is_allowed_for():
    x = np.zeros((1, 1 << 17), "f4")
    x[0, :2] = 923.08826, 920.3783
    z = x / np.sqrt(np.square(x, dtype="f8").mean() + 1e-5)
    z[0, :2] *= 1 + 4.9 * 2.0**-24 * np.array([1, -1])
    y, claims = scipy.special.softmax(z, 1).astype("f4"), {"depth": 17, "rescales": 0}
    problem = api.Softmax(x, epsilon="1e-5", arithmetic=claims)
    assert api.check(problem, y, backend="cpu", budget=1).verdict == "pass"
