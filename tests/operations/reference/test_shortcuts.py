"""Gradients that go as a GPU's kernels do pass, however the reference is written."""

import math

import pytest

import verify

torch = pytest.importorskip("torch")


def heavy(*shape, dtype, seed=0):
    generator = torch.Generator().manual_seed(seed)
    x, *others = (torch.randn(shape, generator=generator) for _ in range(3))
    return (x / torch.hypot(*others) * math.sqrt(2)).clamp(-100, 100).to(dtype)


def scores(q, k):
    found = q.float() @ k.float().mT / math.sqrt(q.shape[-1])
    return found.masked_fill(torch.ones_like(found).triu(1) > 0, -math.inf)


class Fused(torch.autograd.Function):
    """As the efficient kernel: row sums from the stored output, and weights in 16 bits."""

    @staticmethod
    def forward(context, q, k, v):
        p = scores(q, k).softmax(-1).to(q.dtype)
        y = (p.float() @ v.float()).to(q.dtype)
        context.save_for_backward(q, k, v, y, p)
        return y

    @staticmethod
    def backward(context, cotangent):
        q, k, v, y, p, g = (x.float() for x in (*context.saved_tensors, cotangent))
        of_scores = p * (g @ v.mT - (g * y).sum(-1, keepdim=True)) / math.sqrt(q.shape[-1])
        of_scores = of_scores.to(cotangent.dtype).float()
        return tuple(x.to(cotangent.dtype) for x in (of_scores @ k, of_scores.mT @ q, p.mT @ g))


def normalised(weights):
    return weights / weights.sum(-1, keepdim=True)


SOFTMAXES = {
    "the call": lambda x: x.softmax(-1),
    "written out": lambda x: normalised((x - x.amax(-1, keepdim=True).detach()).exp()),
    "with its maximum's gradient": lambda x: normalised((x - x.amax(-1, keepdim=True)).exp()),
    "with a guarded maximum": lambda x: normalised((x - x.amax(-1, True).clamp(min=-9e3)).exp()),
    "along another axis": lambda x: x.mT.contiguous().softmax(-2).mT,
    "by logsumexp": lambda x: (x - x.logsumexp(-1, keepdim=True)).exp(),
    "by its logarithm": lambda x: x.log_softmax(-1).exp(),
    "with a sink": lambda x: torch.cat([x, 0 * x[..., :1].detach() - 9e3], -1).softmax(-1)[
        ..., :-1
    ],
}


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("name", SOFTMAXES)
def test_fused_attention_passes_and_a_wrong_gradient_does_not(name, dtype):
    def reference(q, k, v):
        return (SOFTMAXES[name](scores(q, k)) @ v.float()).to(q.dtype)

    def wrong(q, k, v):
        return Fused.apply(q + (q - q.detach()) / 16, k, v)

    args = [heavy(2, 96, 64, dtype=dtype, seed=n) for n in range(3)]
    problem = verify.Reference(reference, args, backward=True)
    verify.assert_accurate(problem, Fused.apply, probes=False)
    problem = verify.Reference(reference, [x.clamp(-2, 2) for x in args], backward=True)
    assert verify.check(problem, wrong, audit=False, probes=False).verdict in ("fail", "suspect")


def test_a_softmax_may_store_terms_of_its_gradient_that_underflow():
    x, g = heavy(24, 1000, dtype=torch.float16), heavy(24, 1000, dtype=torch.float16, seed=1)
    terms = (g * (y := x.softmax(-1))).float()
    gradient = (terms - y * terms.sum(-1, keepdim=True)).half()
    verify.assert_accurate(
        verify.Reference(lambda x: x.softmax(-1), (x,), backward=g), [y, gradient]
    )


@pytest.mark.parametrize(
    "wide", [lambda x, w, b: x @ w + b, lambda x, w, b: torch.addmm(b, x, w)], ids=["+", "addmm"]
)
def test_a_product_may_be_stored_before_its_bias_only_if_the_result_has_16_bits(wide):
    args = [heavy(*shape, dtype=torch.bfloat16) for shape in ((40, 64), (64, 48), (48,))]
    x, w, b = args
    narrow = verify.Reference(lambda *args: wide(*(a.float() for a in args)).bfloat16(), args)
    verify.assert_accurate(narrow, x @ w + b)
    in_parts = sum(map(torch.mm, x.chunk(8, 1), w.chunk(8))) + b
    assert verify.check(narrow, in_parts, audit=False).verdict == "fail"
    problem = verify.Reference(lambda *args: wide(*(a.float() for a in args)), args)
    assert verify.check(problem, (x @ w).float() + b, audit=False).verdict == "fail"


def test_an_angle_may_not_be_stored():
    def cosines(rates, positions):
        return (rates.float() @ positions.float()).cos().bfloat16()

    rates = (1e4 ** -torch.linspace(0, 1, 32)).bfloat16()[:, None]
    positions = torch.arange(256).bfloat16()[None]
    problem = verify.Reference(cosines, (rates, positions))
    results = cosines(rates, positions), (rates @ positions).cos()
    assert [verify.check(problem, y, budget=1).verdict for y in results] == ["pass", "fail"]


def test_a_product_may_be_stored_before_an_activation_unless_another_output_keeps_its_bits():
    def wide(x, w, b):
        return (x.float() @ w.float() + b.float()).relu()

    x, w, b = args = [heavy(*n, dtype=torch.bfloat16) for n in ((40, 64), (64, 48), (48,))]
    y = ((x @ w).float() + b).relu()
    problem = verify.Reference(lambda *args: (args[0] > 0, wide(*args).bfloat16()), args)
    verify.assert_accurate(problem, (x > 0, y.bfloat16()))
    problem = verify.Reference(lambda *args: ((z := wide(*args)).bfloat16(), z), args)
    assert verify.check(problem, (wide(*args).bfloat16(), y), audit=False).verdict == "fail"


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_fused_loss_may_scale_its_stored_gradient(dtype):
    def loss(x, labels):
        return torch.nn.functional.cross_entropy(x.float(), labels)

    x, labels = heavy(32, 512, dtype=dtype).clamp(-4, 4).requires_grad_(), torch.arange(32)
    problem = verify.Reference(loss, (x, labels), backward=True)
    (stored,), (cotangent,) = torch.autograd.grad(y := loss(x, labels), x), problem.cotangents
    verify.assert_accurate(problem, [y, (stored.float() * cotangent).to(dtype)])
    wrong = [y, (stored.float() * cotangent * 1.01).to(dtype)]
    assert verify.check(problem, wrong, audit=False).verdict in ("fail", "suspect")


@pytest.mark.parametrize("given", [False, True])
@pytest.mark.parametrize(("wide", "result"), [(torch.float64, None), (torch.float32, "bfloat16")])
def test_autograd_may_round_a_wide_references_cotangent(wide, result, given):
    args = [heavy(24, 24, dtype=torch.bfloat16, seed=n) for n in (0, 1)]
    backward = heavy(24, 24, dtype=wide, seed=2) if given else True
    keys = {"backward": backward, "result": result}
    problem = verify.Reference(lambda a, b: a.to(wide) @ b.to(wide), args, **keys)
    verify.assert_accurate(problem, torch.mm, probes=False)
    assert given or problem.cotangents[0].dtype == torch.bfloat16


@pytest.mark.parametrize("name", ["written out", "by logsumexp"])
def test_wholly_masked_rows_hide_no_wrong_factor(name):
    is_padding = torch.arange(64) >= 60

    def reference(q, k, v):
        logits = (q.float() @ k.float().mT / 8).masked_fill(is_padding[:, None] | is_padding, -1e9)
        return (SOFTMAXES[name](logits) @ v.float()).to(q.dtype)

    def wrong(q, k, v):
        return reference(q, k, v + (v - v.detach()) / 20)

    args = [heavy(2, 64, 64, dtype=torch.bfloat16, seed=n).clamp(-2, 2) for n in range(3)]
    found = verify.check(verify.Reference(reference, args, backward=True), wrong, probes=False)
    assert found.outputs[-1].verdict != "pass"
