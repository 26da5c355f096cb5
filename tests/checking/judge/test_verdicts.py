import math
from fractions import Fraction

import numpy as np
import pytest
from scipy.linalg import hadamard

from tests.support import exact
from tests.support.problems import as_case, certify, csr, simple
from verify.checking.judge.outputs import Judge
from verify.checking.protocol.problem import Result
from verify.checking.results import run_kernel
from verify.operations import cases


@pytest.fixture(scope="module")
def million(cpu):
    case = cases.load("ring-1m-q4")
    (truth,) = case.plan().truths(cpu)
    (result,) = run_kernel(case.plan(), "fma", cpu).outputs
    judge = Judge(case.problem, None, 0)
    return result.values, lambda output: judge.examine(Result(output), truth.references[0])


def test_an_error_of_1e_12_would_fail_at_each_of_four_million_elements(million):
    output, examine = million
    for sign in (1, -1):
        assert len(examine(output + sign * 1e-12).tally.outside) == 4_000_000


@pytest.mark.parametrize("place", [(0, 0), (4095, 3), (4096, 0), (612_345, 2), (999_999, 3)])
@pytest.mark.parametrize("fault", [1e-12, math.nan, -math.inf])
def test_one_wrong_element_in_four_million_fails_with_its_place(million, place, fault):
    output, examine = million[0].copy(), million[1]
    output[place] += fault
    finding = examine(output)
    assert (finding.ruling.verdict, len(finding.tally.outside)) == ("fail", 1)
    assert finding.ruling.reason.startswith(f"row {place[0]}, column {place[1]} is ")


def test_the_verdict_turns_between_two_adjacent_numbers(backend):
    problem = simple([[0.7, 0.1], [0, 0.3]], [1, 2], "1/3", "1/7", order="horner")
    (truth,) = as_case(problem).plan().truths(backend)
    reference, (value,) = truth.references[0], exact.truth(problem, 0)
    edge = value[0, 0] + Fraction(float(reference.allowance[0, 0])) / 2**reference.balls.scale
    inside = float(edge) if float(edge) <= edge else math.nextafter(float(edge), 0)
    for first, verdict in ((inside, "pass"), (math.nextafter(inside, 9), "fail")):
        assert certify(problem, backend, [[first, float(value[1, 0])]]).verdict == verdict


def test_the_norm_fails_what_every_element_allows(backend):
    x = np.random.default_rng(0).normal(size=(16, 1))
    problem = simple(hadamard(16) / 4, x, *(Fraction(9, 10) ** k for k in range(31)))
    assert certify(problem, backend).verdict == "pass"
    certificate = certify(
        problem, backend, [exact.truth(problem, 0)[0].astype(np.float32).astype(float)]
    )
    assert (certificate.verdict, certificate.outputs[0].violations) == ("fail", 0)
    assert "Frobenius" in certificate.reason


def test_a_check_that_zeros_would_pass_is_undecided(backend):
    problem = simple([[0.1, 0.9], [0.3, 0.7]], [1, 1], 1, -1)
    certificate = certify(problem, backend)
    assert certificate.verdict == "undecided"
    assert "a quarter of the truth" in certificate.reason
    assert certify(problem, backend, [[0, 1e-9]]).verdict == "fail"


def test_a_truth_that_cancels_exactly_passes_in_any_order(backend):
    problem = simple([[0.25, 0.75], [0.5, 0.5]], [0.1, 0.1], "1/3", "-1/3")
    assert certify(problem, backend).verdict == "pass"
    assert certify(problem, backend, [[0, 0]]).verdict == "pass"
    assert certify(problem, backend, [[0, 1e-15]]).verdict == "fail"


@pytest.mark.parametrize(("error", "verdict"), [(0, "pass"), (1e-9, "fail")])
def test_an_element_that_a_wide_ball_leaves_open_goes_to_arb(backend, error, verdict):
    problem = simple(np.eye(3), [1, 2, 3], 1, 1)
    (truth,), judge = as_case(problem).plan().truths(backend), Judge(problem, None, 10**6)
    balls = truth.references[0].balls
    balls.radius[1] = math.ldexp(1e-6, balls.scale)
    output = Result(np.array([[2], [4 + error], [6]], dtype=float))
    assert judge.examine(output, truth.references[0]).ruling.verdict == "undecided"
    assert judge.settle(truth, [output])[0].ruling.verdict == verdict
    (poor,) = judge._replace(budget=1).settle(truth, [output])
    assert poor.ruling.verdict == "undecided" and "--budget" in poor.ruling.reason


@pytest.mark.parametrize(
    "problem",
    [
        simple(np.eye(2), [0, 0], 1, 1),
        simple(np.eye(2), [1, 2], 0),
        simple(np.zeros((2, 2)), [1, 2], 0, 1),
        simple(np.eye(2), [1, 2], 1, direction=csr(np.eye(2))),
    ],
)
def test_a_true_zero_passes_and_anything_else_fails(backend, problem):
    assert certify(problem, backend).verdict == "pass"
    assert certify(problem, backend, [[0, 1e-300]] * problem.parts).outputs[-1].verdict == "fail"


def test_overflow_is_undecided_unless_a_finite_element_is_proved_wrong(backend):
    problem = simple(np.diag([1e200, 1]), [1, 1], 1, 1, 1)
    certificate = certify(problem, backend)
    assert certificate.verdict == "undecided"
    assert "overflow" in certificate.reason
    assert certificate.outputs[0].audit is None
    assert certify(problem, backend, [[0, 3]]).verdict == "undecided"
    assert certify(problem, backend, [[math.inf, 4]]).verdict == "fail"


def test_a_failure_in_the_last_output_fails_the_case(backend):
    problem = simple([[2]], [1], 1, 1, direction=csr([[3]]))
    certificate = certify(problem, backend, [[3], [3.1]])
    assert [output.verdict for output in certificate.outputs] == ["pass", "fail"]
    assert certificate.verdict == "fail"
    assert certificate.reason.startswith("derivative at theta 0: row 0, column 0")


@pytest.mark.parametrize("degree", [300, 540, 1200])
def test_negligible_terms_of_high_degree_do_not_widen_the_allowance(backend, degree):
    terms = (Fraction(1, 20**k) for k in range(degree + 1))
    problem = simple(10 * np.eye(2), [1, 1e-14], *terms, truncation=Fraction("1e-16"))
    certificate = certify(problem, backend)
    assert (certificate.verdict, certificate.outputs[0].refined_rows) == ("pass", 0)
    assert certify(problem, backend, [[2, 2.0000000001e-14]]).verdict == "fail"


def test_one_sound_element_does_not_rescue_an_empty_check(backend):
    a = np.zeros((51, 51))
    a[:50, :50] = 10 * (np.roll(np.eye(50), 1, 0) + np.roll(np.eye(50), -1, 0) - 2 * np.eye(50))
    x = np.random.default_rng(0).normal(size=51)
    x[50] = 0.1
    certificate = certify(
        simple(a, x, *(Fraction(1, math.factorial(k)) for k in range(161))), backend
    )
    assert certificate.verdict == "undecided"
    assert "a quarter of the truth" in certificate.reason


def test_a_zero_input_passes_at_any_scale(backend):
    assert certify(simple([[1]], [0], 1e250), backend).verdict == "pass"
