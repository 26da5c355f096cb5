"""Kinks, ties and masks, where rounding may turn a comparison."""

import pytest

import verify
from tests.support.references import normal, verdict

torch = pytest.importorskip("torch")
F = torch.nn.functional


def test_either_side_of_a_kink_passes_but_only_there():
    def reference(x):
        return ((x + 1e-9) - 1).relu()

    x = torch.tensor([1.0, -2.0, *[3.0] * 28])
    problem, y = verify.Reference(reference, (x,), backward=torch.ones(30)), reference(x)
    for slopes, expected in (([0, 0], "pass"), ([1, 0], "pass"), ([1, 1], "fail")):
        assert verdict(problem, (y, torch.tensor([*slopes, *[1.0] * 28]))) == expected


def test_integers_must_be_equal_unless_rounding_could_turn_them():
    def reference(x):
        return (x * 0.1 + 1).argmax(-1)

    x = torch.tensor([[0.0, 1e-8, -1], *[[0.0, 1, 2]] * 63])
    problem = verify.Reference(reference, (x,))
    for first, rest, expected in ((0, 2, "pass"), (1, 2, "pass"), (1, 1, "fail")):
        assert verdict(problem, torch.tensor([first, *[2] * 62, rest])) == expected


def test_a_masked_element_must_be_exactly_zero():
    def reference(x):
        return x.masked_fill(torch.ones(8, 8).triu(1).bool(), -torch.inf).softmax(-1)

    problem, y = verify.Reference(reference, (x := normal(8, 8),)), reference(x)
    assert verdict(problem, y) == "pass"
    y[2, 5] = 1e-30
    assert verdict(problem, y) == "fail"


@pytest.mark.parametrize("largest", [True, False])
@pytest.mark.parametrize("axis", [0, 1])
def test_an_index_at_a_tie_must_be_a_rival_and_given_once(axis, largest):
    def top(x):
        return x.topk(3, axis, largest).indices

    def laid(rows):
        return torch.tensor(rows).movedim(1, axis)

    x = laid([[0.0, 5, -1, 5, 7, 5], *[[1.0, 2, 3, 4, 5, 6]] * 20]) * (1 if largest else -1)
    problem = verify.Reference(top, (x,))
    for first in ([4, 1, 3], [4, 5, 1], [4, 3, 5]):
        assert verdict(problem, laid([first, *[[5, 4, 3]] * 20])) == "pass"
    for first in ([4, 1, 2], [4, 3, 3], [4, 4, 1], [4, 1, -1], [4, 1, 6], [1, 4, 3]):
        assert verdict(problem, laid([first, *[[5, 4, 3]] * 20])) in ("fail", "suspect"), first


def test_a_mask_made_from_tied_indices_is_not_passed_unseen():
    def chosen(x):
        return F.one_hot(x.topk(1).indices[:, 0], 4)

    x = torch.tensor([[1.0, 0, 1, -1], *[[0.0, 1, 2, 3]] * 99])
    problem, y = verify.Reference(chosen, (x,)), chosen(x)
    assert verdict(problem, y) == "pass"
    y[0] = torch.tensor([0, 0, 0, 1])
    assert verdict(problem, y) != "pass"


def test_a_wrong_factor_does_not_hide_among_ties():
    def largest(x, w):
        return (x @ w.T).amax(-1)

    args = [normal(n, 64, dtype=torch.bfloat16).requires_grad_() for n in (256, 32)]
    problem, y = verify.Reference(largest, args, backward=True), largest(*args)
    dx, dw = torch.autograd.grad(y, args, problem.cotangents)
    assert verdict(problem, (y, dx, dw)) == "pass"
    assert verdict(problem, lambda x, w: largest(x.float(), w.float()).bfloat16()) == "pass"
    assert verdict(problem, (y, dx, dw * 1.1)) != "pass"
