"""A number that is compared with itself is in no doubt, and a fault beside it still fails."""

import math

import pytest

import verify
from tests.support.references import verdict

torch = pytest.importorskip("torch")

from tests.support.twins import drawing  # noqa: E402


def test_a_clipped_objective():
    def reference(new, old, advantage):
        ratio = (new - old).exp()
        return torch.min(ratio * advantage, ratio.clamp(0.8, 1.2) * advantage)

    def kernel(new, old, advantage, top=1.2):
        ratio = (new - old).exp()
        return advantage * torch.where(advantage > 0, ratio.clamp(max=top), ratio.clamp(min=0.8))

    def half_the_gradient(*args):
        return (y := kernel(*args)) / 2 + y.detach() / 2

    draw = drawing(torch.float32)
    args = draw(8, 40) / 5, draw(8, 40) / 5, draw(8, 1)
    problem = verify.Reference(reference, args, backward=True)
    assert verdict(problem, kernel) == "pass"
    assert verdict(problem, half_the_gradient) == "fail"
    assert verdict(problem, lambda *args: kernel(*args, top=1.21)) == "fail"


@pytest.mark.parametrize("axis", [0, 1])
def test_a_top_k_filter(axis):
    def filtered(logits, k=5):
        scaled = logits / 0.7
        least = scaled.topk(k, axis).values.narrow(axis, k - 1, 1)
        return scaled.masked_fill(scaled < least, -math.inf).softmax(axis)

    problem = verify.Reference(filtered, (drawing(torch.float32)(12, 30),), backward=True)
    verdicts = [verdict(problem, lambda x, k=k: filtered(x, k)) for k in (4, 5, 6)]
    assert verdicts == ["fail", "pass", "fail"]


def test_a_near_tie_at_the_kth_place_puts_no_other_element_in_doubt():
    def filtered(x, w):
        z = x * w
        return torch.where(z >= z.topk(2).values[..., -1:], z, 0)

    x = torch.tensor([[9, 4.03, 4, 1, -5], [9, 4, 2, 1, 0.5]]).bfloat16()
    problem, y = verify.Reference(filtered, args := (x, x[0] * 0 + 0.7)), filtered(*args)
    assert verdict(problem, y) == "pass"
    y[0, 4] = x[0, 4] * 0.7
    assert verdict(problem, y) == "fail"


def test_a_function_may_round_one_number_in_two_ways():
    def compared(x):
        return x[:, ::2].sigmoid() > x[:, ::2].clamp(-2, 2).sigmoid()

    problem = verify.Reference(compared, (drawing(torch.float32)(64, 256),))
    assert verdict(problem, compared) in ("pass", "undecided")


def test_the_rank_of_a_label():
    def rank(logits, labels, compare=torch.gt):
        p = logits.softmax(-1)
        return compare(p, p.gather(1, labels)).sum(1)

    problem = verify.Reference(rank, (drawing(torch.float32)(6, 30), torch.arange(6)[:, None]))
    assert verdict(problem, rank) == "pass"
    assert verdict(problem, lambda *args: rank(*args, torch.ge)) == "fail"
