import math
from fractions import Fraction

import numpy as np
import pytest
from scipy.linalg import hadamard

from tests.support import exact
from tests.support.problems import as_case, certify, csr, simple
from verify import cases, pipeline
from verify.judge.outputs import examine, settle


@pytest.fixture(scope="module")
def million(cpu):
    plan = cases.load("ring-1m-q4").plan()
    (truth,) = plan.truths(cpu)
    return pipeline.run_kernel(plan, "fma", cpu).outputs[0], truth.references[0]


def test_an_error_of_1e_12_would_fail_at_each_of_four_million_elements(million):
    output, reference = million
    for sign in (1, -1):
        assert examine(output + sign * 1e-12, reference).tally.violations == 4_000_000


@pytest.mark.parametrize("place", [(0, 0), (4095, 3), (4096, 0), (612_345, 2), (999_999, 3)])
@pytest.mark.parametrize("fault", [1e-12, math.nan, -math.inf])
def test_one_wrong_element_in_four_million_fails_with_its_place(million, place, fault):
    output, reference = million[0].copy(), million[1]
    output[place] += fault
    finding = examine(output, reference)
    assert (finding.ruling.verdict, finding.tally.violations) == ("fail", 1)
    assert finding.ruling.reason.startswith(f"row {place[0]}, column {place[1]} is ")


def test_the_verdict_turns_between_two_adjacent_numbers(cpu):
    problem = simple([[0.7, 0.1], [0, 0.3]], [1, 2], "1/3", "1/7", order="horner")
    (truth,) = as_case(problem).plan().truths(cpu)
    reference, (value,) = truth.references[0], exact.truth(problem, 0)
    edge = value[0, 0] + Fraction(reference.allowance[0, 0]) / 2**reference.balls.scale
    inside = float(edge) if float(edge) <= edge else math.nextafter(float(edge), 0)
    for first, verdict in ((inside, "pass"), (math.nextafter(inside, 9), "fail")):
        assert certify(problem, cpu, [[first, float(value[1, 0])]]).verdict == verdict


def test_the_norm_fails_what_every_element_allows(cpu):
    x = np.random.default_rng(0).normal(size=(16, 1))
    problem = simple(hadamard(16) / 4, x, *(Fraction(9, 10) ** k for k in range(31)))
    assert certify(problem, cpu).verdict == "pass"
    certificate = certify(problem, cpu, [exact.truth(problem, 0)[0].astype(np.float32)])
    assert (certificate.verdict, certificate.outputs[0].violations) == ("fail", 0)
    assert "Frobenius" in certificate.reason


def test_a_check_that_zeros_would_pass_is_undecided(cpu):
    problem = simple([[0.1, 0.9], [0.3, 0.7]], [1, 1], 1, -1)
    certificate = certify(problem, cpu)
    assert certificate.verdict == "undecided"
    assert "zeros would pass" in certificate.reason
    assert certify(problem, cpu, [[0, 1e-9]]).verdict == "fail"


def test_a_truth_that_cancels_exactly_goes_to_arb_and_passes(cpu):
    problem = simple([[0.25, 0.75], [0.5, 0.5]], [0.1, 0.1], "1/3", "-1/3")
    certificate = certify(problem, cpu)
    assert (certificate.verdict, certificate.outputs[0].refined_rows) == ("pass", 2)
    (truth,) = as_case(problem).plan().truths(cpu)
    (finding,) = settle(truth, [np.zeros((2, 1))], budget=10)
    assert finding.ruling.verdict == "undecided"
    assert "--budget" in finding.ruling.reason


@pytest.mark.parametrize(("error", "verdict"), [(0, "pass"), (1e-9, "fail")])
def test_an_element_that_a_wide_ball_leaves_open_goes_to_arb(cpu, error, verdict):
    (truth,) = as_case(simple(np.eye(3), [1, 2, 3], 1, 1)).plan().truths(cpu)
    balls = truth.references[0].balls
    balls.radius[1] = math.ldexp(1e-6, balls.scale)
    output = np.array([[2], [4 + error], [6]], dtype=float)
    assert examine(output, truth.references[0]).ruling.verdict == "undecided"
    assert settle(truth, [output], 10**6)[0].ruling.verdict == verdict


@pytest.mark.parametrize(
    "problem",
    [
        simple(np.eye(2), [0, 0], 1, 1),
        simple(np.eye(2), [1, 2], 0),
        simple(np.zeros((2, 2)), [1, 2], 0, 1),
        simple(np.eye(2), [1, 2], 1, direction=csr(np.eye(2))),
    ],
)
def test_a_true_zero_passes_and_anything_else_fails(cpu, problem):
    assert certify(problem, cpu).verdict == "pass"
    assert certify(problem, cpu, [[0, 1e-300]] * problem.parts).outputs[-1].verdict == "fail"


def test_overflow_is_undecided_unless_a_finite_element_is_proved_wrong(backend):
    problem = simple(np.diag([1e200, 1]), [1, 1], 1, 1, 1)
    certificate = certify(problem, backend)
    assert certificate.verdict == "undecided"
    assert "overflow" in certificate.reason
    assert certificate.outputs[0].audit is None
    assert certify(problem, backend, [[0, 3]]).verdict == "undecided"
    assert certify(problem, backend, [[math.inf, 4]]).verdict == "fail"


def test_a_failure_in_the_last_output_fails_the_case(cpu):
    problem = simple([[2]], [1], 1, 1, direction=csr([[3]]))
    certificate = certify(problem, cpu, [[3], [3.1]])
    assert [output.verdict for output in certificate.outputs] == ["pass", "fail"]
    assert certificate.verdict == "fail"
    assert certificate.reason.startswith("derivative at theta 0: row 0, column 0")
