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
