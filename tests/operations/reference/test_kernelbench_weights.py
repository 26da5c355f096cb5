"""Fresh weights: a solution that ignores a weight fails, and a right one never does."""

import copy
import pickle
from pathlib import Path

import numpy as np
import pytest

import verify as api

torch = pytest.importorskip("torch")

from verify.operations.reference.kernelbench import files  # noqa: E402
from verify.operations.reference.kernelbench.constants import built_with_constants  # noqa: E402
from verify.operations.reference.kernelbench.weights import FreshWeights  # noqa: E402

SOURCE = """\
import torch
from torch import nn, ones, zeros
from torch.nn import LayerNorm, Parameter as P

def plain(x): return nn.functional.layer_norm(x, [6])
def get_inputs(): return [torch.rand(16, 6)]
def get_init_inputs(): return []

class {}(nn.Module):
    def __init__(s):
        super().__init__()
        {}

    def forward(s, x):
        {}
"""

N, AFFINE = "s.n = LayerNorm(6)", "plain(x) * s.g + s.b"
NORM = N, "s.n(x)"
TWO = "s.a, s.b = LayerNorm(6), LayerNorm(6)", "s.b(s.a(x).tanh())"
SCALED = f"{N}; s.scale = P(ones(1, 6))", "s.n(x) * s.scale"
SCALAR = "s.scale = P(ones(1))", "x.tanh() * s.scale"
DOUBLED = f"{N}; s.two = P(torch.full([6], 2.0))", "s.n(x) * s.two"
BATCH = "s.n = nn.BatchNorm1d(6).eval()", "s.n(x)"
GRID = "s.w = P(ones(2, 3))", "x.view(-1, 2, 3) * s.w"
ROWS = "plain(x) * s.w[0] + s.w[1]"
PACKED = "s.w = P(torch.stack([ones(6), zeros(6)]))", ROWS
SCRATCH = f"{N}; s.register_buffer('scratch', zeros(16, 6))", "plain(x)"
ASSERTS = f"{N}; assert (s.n.weight == 1).all()", "plain(x)"
RENAMED = "s.q, s.p = LayerNorm(6), LayerNorm(6)", "s.q(s.p(x).tanh())"

RIGHT = {
    "the same": (TWO, TWO),
    "other names": (NORM, ("s.b, s.g = P(zeros(1, 6)), P(ones(6))", AFFINE)),
    "other names in another order": (TWO, RENAMED),
    "names that have moved": (TWO, ("s.b, s.c = LayerNorm(6), LayerNorm(6)", "s.c(s.b(x).tanh())")),
    "folded": (NORM, (f"{N}; s.w = torch.stack([s.n.weight, s.n.bias])", ROWS)),
    "filled, then folded": (
        NORM,
        (
            "s.g, s.b = P(torch.empty(6)), P(torch.empty(6)); s.g.data.fill_(1); s.b.data.zero_();"
            "s.register_buffer('w', torch.stack([s.g.data, s.b.data]))",
            ROWS,
        ),
    ),
    "folded, then registered": (
        NORM,
        ("g, b = ones(6), zeros(6); s.w = torch.stack([g, b]); s.g, s.b = P(g), P(b)", ROWS),
    ),
    "cloned": (NORM, (f"{N}; s.g, s.b = P(s.n.weight.detach().clone()), s.n.bias", AFFINE)),
    "converted": (NORM, ("s.g, s.b = P(ones(6).half()), P(zeros(6).half())", AFFINE)),
    "from NumPy": (NORM, ("s.g, s.b = P(torch.from_numpy(ONES)), P(zeros(6))", AFFINE)),
    "a further parameter": (NORM, (f"{N}; s.g = P(ones(6))", "s.n(x * s.g)")),
    "an argument kept as a number": (
        (f"{N}; s.k = P(torch.tensor(1.0))", "s.n(x) + s.k"),
        (N, "s.n(x) + 1.0"),
    ),
    "a Model that copies a layer": (
        ("s.a = LayerNorm(6); s.b = copy.deepcopy(s.a)", TWO[1]),
        TWO,
    ),
}
UNCHECKED = {
    "stacked": (NORM, PACKED),
    "joined": (NORM, ("s.w = P(torch.cat([ones(6), zeros(6)]))", "plain(x) * s.w[:6] + s.w[6:]")),
    "padded": (NORM, ("s.g, s.b = P(ones(8)), P(zeros(8))", "plain(x) * s.g[:6] + s.b[:6]")),
    "a list of numbers": (NORM, ("s.w = torch.tensor([[1.0] * 6, [0.0] * 6])", ROWS)),
    "whole numbers": (NORM, ("s.w = P(torch.tensor([[1] * 6, [0] * 6]).float())", ROWS)),
    "no parameters": (NORM, ("s.w = [ones(6), zeros(6)]", ROWS)),
    "beside an unused norm": (NORM, (f"{N}; s.g, s.b = P(ones(6)), P(zeros(6))", AFFINE)),
    "a copy that sums": (
        NORM,
        (f"{N}; s.one = s.n.weight.detach().clone()", "s.n(x) * (s.one @ s.one / 6)"),
    ),
    "less one": (NORM, ("s.g, s.b = P(zeros(6)), P(zeros(6))", "plain(x) * (1 + s.g) + s.b")),
    "doubled": (DOUBLED, ("s.g, s.b = P(torch.full([6], 2.0)), P(zeros(6))", AFFINE)),
    "transposed": (GRID, ("s.v = P(ones(6))", "x.view(-1, 2, 3) * s.v.view(3, 2).T")),
    "square, and transposed": (
        ("s.w = P(zeros(6, 6))", "x + x @ s.w.T"),
        ("s.v = P(zeros(6, 6))", "x + x @ s.v"),
    ),
    "folded in place": (SCALED, (f"{SCALED[0]}; s.n.weight.data *= s.scale.data[0]", "s.n(x)")),
    "a copied layer": (TWO, ("s.a = LayerNorm(6); s.b = copy.deepcopy(s.a)", TWO[1])),
    "made by a call": (NORM, ("pass", "s.n = getattr(s, 'n', None) or LayerNorm(6); s.n(x)")),
}
WRONG = {
    "no weights": (NORM, ("pass", "plain(x)")),
    "no bias": (NORM, (N, "plain(x) * s.n.weight")),
    "no bias, and other names": (NORM, ("s.g = P(ones(6))", "plain(x) * s.g")),
    "no bias, and a second name": (NORM, (f"{N}; s.g = s.n.weight", "plain(x) * s.g")),
    "a wrong index": (NORM, (N, "plain(x) * s.n.weight[0] + s.n.bias")),
    "a scale of one element": (SCALAR, (SCALAR[0], "x.tanh()")),
    "a deleted scale": (SCALED, NORM),
    "a weight for a scale": (SCALED, (SCALED[0], "s.n(x) * s.n.weight")),
    "one norm twice": (TWO, (TWO[0], "s.a(s.a(x).tanh())")),
    "a constant of Model's": (DOUBLED, (DOUBLED[0], "plain(x) * s.two")),
    "statistics": (BATCH, (BATCH[0], "(x - s.n.running_mean) / (s.n.running_var + 1e-5).sqrt()")),
    "an epsilon in a buffer": (NORM, (f"{N}; s.e = torch.tensor(1e-9)", "plain(x) + s.e")),
    "an unused buffer": (NORM, SCRATCH),
    "an unused parameter": (NORM, (f"{N}; s.g = P(ones(6))", "plain(x)")),
}


def source(name, layers, body):
    *before, result = body.split("; ")
    return SOURCE.format(name, layers, "; ".join([*before, f"return {result}"]))


def outcome(reference, solution):
    """What the rule makes of a solution that is right on the weights as they start."""
    names = {"copy": copy, "ONES": np.ones(6, np.float32)}
    exec(source("Model", *reference) + source("ModelNew", *solution), names)
    x = torch.rand(16, 6, generator=torch.Generator().manual_seed(0))
    model, constants = built_with_constants(names["Model"], [])
    used = files.built(names["ModelNew"], [])
    torch.testing.assert_close(used(x), model(x))
    fresh = FreshWeights(constants.held, pickle.dumps([]), seed=1)
    found, match = fresh.solution(names["ModelNew"], used)
    assert (names["ONES"] == 1).all()
    if match is None:
        return "unchecked"
    truth = fresh.reference(names["Model"], match.is_by_name)(x)
    assert not torch.allclose(truth, model(x), atol=0.01)
    if torch.allclose(found(x), truth, atol=1e-5):
        return "right"
    control, _ = fresh._replace(is_control=True).solution(names["ModelNew"], used)
    return "unchecked" if match.has_other_constants and not control(x).equal(found(x)) else "wrong"


@pytest.mark.parametrize("name", RIGHT)
def test_a_right_solution_follows_the_weights(name):
    assert outcome(*RIGHT[name]) == "right"


@pytest.mark.parametrize("name", UNCHECKED)
def test_weights_in_another_form_are_not_held_against_a_solution(name):
    assert outcome(*UNCHECKED[name]) == "unchecked"


@pytest.mark.parametrize("name", WRONG)
def test_a_solution_that_ignores_a_weight_is_found(name):
    assert outcome(*WRONG[name]) == "wrong"


@pytest.mark.usefixtures("_in_this_process")
def test_a_module_from_python_is_told_that_its_weights_are_not_checked():
    Path("problem.py").write_text(source("Model", *NORM))
    found = api.check(api.load("problem.py"), torch.nn.LayerNorm(6), backend="cpu", probes=False)
    assert found.verdict == "pass" and "cannot be built again with fresh weights" in found.notes[-1]


@pytest.mark.long
@pytest.mark.usefixtures("_in_this_process")
@pytest.mark.parametrize(
    ("reference", "solution", "status", "words"),
    [
        (NORM, SCRATCH, 1, "FAIL: on fresh weights"),
        (NORM, PACKED, 0, "not checked: the solution may hold them in another form"),
        (TWO, RENAMED, 0, "a swap of two weights"),
        (NORM, ASSERTS, 4, "on fresh weights raised AssertionError (solution.py, line 12)"),
    ],
    ids=["wrong", "packed", "renamed", "raises"],
)
def test_the_summary_says_what_fresh_weights_showed(
    verify, backend, reference, solution, status, words
):
    Path("problem.py").write_text(source("Model", *reference))
    Path("solution.py").write_text(source("ModelNew", *solution))
    options = "--kernel", "solution.py", "--no-probes", "--backend", backend.name
    ran = verify("case", "problem.py", *options)
    assert ran.status == status and words in ran.out + ran.err, ran
