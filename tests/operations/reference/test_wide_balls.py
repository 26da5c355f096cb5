"""Truths that are hard to enclose, or that show nothing."""

import pytest

import verify
from tests.support.references import checked, normal, rotations, verdict

torch = pytest.importorskip("torch")
F = torch.nn.functional


def test_a_float64_result_has_a_truth_of_two_words():
    x = normal(500, dtype=torch.float64)
    output = checked(verify.Reference(lambda x: x * 3, (x,)), x * 3).outputs[0]
    low, high = output.max_ulp
    assert 0.49 < low <= high < 0.5001 and output.correctly_rounded == 1


def test_a_truth_too_wide_for_two_words_is_called_an_estimate():
    args = normal(4, 16), torch.linalg.qr(normal(16, 16)).Q
    problem, y = verify.Reference(rotations, args), rotations(*args)
    certificate = checked(problem, y)
    assert (certificate.verdict, certificate.truth) == ("pass", "estimated")
    assert certificate.outputs[0].error_over_allowance == (0, 0)
    assert verdict(problem, y * 1.001) == verdict(problem, 0 * y) == "suspect"
    assert verdict(problem, y * torch.nan) == "fail"
    with pytest.raises(AssertionError, match=r"^SUSPECT.*estimated"):
        verify.assert_accurate(problem, y * 1.001, backend="cpu")


def test_a_wide_ball_at_a_tie_is_not_replaced_by_an_estimate():
    certificate = checked(verify.Reference(lambda x: x // 0.1, (x := torch.arange(9.0),)), x // 0.1)
    assert (certificate.verdict, certificate.truth) == ("pass", "proved")


@pytest.mark.parametrize("steps", [60, 150])
def test_a_chaotic_reference_never_passes(steps):
    def logistic(x):
        for _ in range(steps):
            x = 4 * x * (1 - x)
        return x

    x = normal(200).sigmoid()
    for y in (logistic(x), x):
        assert verdict(verify.Reference(logistic, (x,)), y) == "undecided"


def test_a_truth_that_underflows_on_the_way_blames_no_result():
    x = torch.tensor([3e-170, 4e-170], dtype=torch.float64)
    problem = verify.Reference(lambda x: x.square().sum().sqrt(), (x,))
    assert verdict(problem, x.new_tensor(5e-170)) in ("pass", "undecided")


def test_an_ill_conditioned_input_passes_no_wrong_factor():
    def reference(x):
        return (x - x.logsumexp(0)).exp()

    problem = verify.Reference(reference, (x := normal(50) + 3e5,))
    assert [verdict(problem, reference(x) * f) for f in (1, 1.001)] == ["pass", "undecided"]


def test_nothing_but_nan_shows_nothing():
    for x, expected in (([-1.0, -2], "undecided"), ([-1.0, 2], "pass")):
        assert verdict(verify.Reference(torch.sqrt, (torch.tensor(x),)), torch.sqrt) == expected


def test_a_truth_that_is_exactly_zero_may_be_any_noise_even_beside_ties():
    def reference(x):
        y = x.sin()
        return (y - y.mean(0)).sum(0), (y * 1000).round()

    problem, (noise, levels) = verify.Reference(reference, (x := normal(300, 40),)), reference(x)
    assert noise.any() and verdict(problem, (-noise, levels)) == "pass"


def test_a_gradient_that_is_exactly_zero_keeps_the_proof():
    def block(x, w, b):
        y = F.batch_norm(F.conv1d(x, w, b), None, None, training=True)
        return F.max_pool1d(y.relu(), 2)

    args = normal(4, 2, 18), normal(3, 2, 3), normal(3)
    certificate = checked(verify.Reference(block, args, backward=True), block)
    assert (certificate.verdict, certificate.truth) == ("pass", "proved")
