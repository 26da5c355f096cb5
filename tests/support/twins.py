"""References, each with right kernels that go by other algorithms, and with faulty ones."""

import functools
import itertools
import math
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.nn import functional as F

partial = functools.partial


class Twins(NamedTuple):
    reference: Callable[..., Any]
    args: tuple[Any, ...]
    right: dict[str, Callable[..., Any]]
    wrong: Mapping[str, Callable[..., Any]] = MappingProxyType({})


DRAWS = {
    "normal": lambda shape, g: torch.randn(shape, generator=g),
    "uniform": lambda shape, g: torch.rand(shape, generator=g),
    "constant": lambda shape, g: torch.full(shape, 0.7),
    "heavy": lambda shape, g: torch.randn(shape, generator=g) ** 3 / 2,
}


def drawing(dtype, data="normal", seed=0):
    """Gives a function from a shape to the next tensor."""
    generator = torch.Generator().manual_seed(seed)
    return lambda *shape, kind=data: DRAWS[kind](shape, generator).to(dtype)


def rms_norm(x, w):
    h = x.float()
    return (h * torch.rsqrt(h.square().mean(-1, keepdim=True) + 1e-5)).to(x.dtype) * w


def blocked_rms_norm(x, w, eps=1e-5, less=0, width=None, tile=1):
    h, count = x.float(), x.shape[-1]
    squares = sum(
        part.square().sum(-1, keepdim=True)
        for part in h[..., : count // tile * tile].split(256, -1)
    )
    return (h / (squares / ((width or count) - less) + eps).sqrt() * w.float()).to(x.dtype)


def rms_norms(draw):
    right = {
        "blocked": blocked_rms_norm,
        "built for its width": partial(blocked_rms_norm, width=4096),
        "fused": lambda x, w: F.rms_norm(x, w.shape, w, 1e-5),
    }
    wrong = {
        "n - 1": partial(blocked_rms_norm, less=1),
        "epsilon": partial(blocked_rms_norm, eps=1e-6),
        "a lost tail": partial(blocked_rms_norm, tile=512),
    }
    return Twins(rms_norm, (draw(16, 4096), draw(4096)), right, wrong)


def layer_norm(x, w, b):
    centred = x.float() - x.float().mean(-1, keepdim=True)
    scale = torch.rsqrt(centred.square().mean(-1, keepdim=True) + 1e-5)
    return (centred * scale * w.float() + b.float()).to(x.dtype)


def welford(x, w, b, eps=1e-5, less=0):
    h, count, mean, squares = x.float(), 0, 0.0, 0.0
    for part in h.split(512, -1):
        n, own = part.shape[-1], part.mean(-1, keepdim=True)
        step, count = own - mean, count + n
        squares = squares + (part - own).square().sum(-1, keepdim=True)
        mean, squares = mean + step * n / count, squares + step**2 * n * (count - n) / count
    scale = (squares / (count - less) + eps).rsqrt()
    return ((h - mean) * scale * w.float() + b.float()).to(x.dtype)


def layer_norms(draw):
    def fused(x, w, b):
        return F.layer_norm(x.float(), w.shape, w.float(), b.float()).to(x.dtype)

    wrong = {"n - 1": partial(welford, less=1), "epsilon": partial(welford, eps=1e-6)}
    args = draw(2, 6, 4096), draw(4096), draw(4096)
    return Twins(layer_norm, args, {"Welford": welford, "fused": fused}, wrong)


def group_norms(draw):
    def plain(x, w):
        h = x.float().reshape(len(x), 4, -1)
        h = (h - h.mean(-1, keepdim=True)) / (h.var(-1, False, keepdim=True) + 1e-5).sqrt()
        return (h.reshape(x.shape) * w.float()[:, None, None]).to(x.dtype)

    def fused(x, w, eps=1e-5):
        return F.group_norm(x.float(), 4, w.float(), torch.zeros(len(w)), eps).to(x.dtype)

    args = draw(3, 16, 12, 12), draw(16)
    return Twins(plain, args, {"fused": fused}, {"epsilon": partial(fused, eps=1e-6)})


def batch_norms(draw):
    def plain(x, correction=0):
        variance, mean = torch.var_mean(
            h := x.float(), (0, 2, 3), correction=correction, keepdim=True
        )
        return ((h - mean) / (variance + 1e-5).sqrt()).to(x.dtype)

    def fused(x):
        return F.batch_norm(x.float(), None, None, training=True).to(x.dtype)

    wrong = {"n - 1": partial(plain, correction=1)}
    return Twins(plain, (draw(8, 3, 32, 32),), {"fused": fused}, wrong)


def online_softmax(x, start=-1e30, shifts=True):
    h, peak, mass = x.float(), torch.tensor(start), 0.0
    for tile in h.split(64, -1):
        old = peak
        peak = torch.maximum(peak, tile.detach().amax(-1, keepdim=True)) if shifts else peak
        mass = mass * (old - peak).exp() + (tile - peak).exp().sum(-1, keepdim=True)
    return ((h - peak).exp() * mass.reciprocal()).to(x.dtype)


def softmaxes(draw):
    def by_exp2(x):
        scaled = x.float() * math.log2(math.e)
        weights = (scaled - scaled.detach().amax(-1, keepdim=True)).exp2()
        return (weights / weights.sum(-1, keepdim=True)).to(x.dtype)

    right = {
        "online": online_softmax,
        "exp2": by_exp2,
        "logsumexp": lambda x: ((h := x.float()) - h.logsumexp(-1, True)).exp().to(x.dtype),
    }
    wrong = {
        "no shift": partial(online_softmax, start=0.0, shifts=False),
        "a maximum from zero": partial(online_softmax, start=0.0),
    }
    return Twins(lambda x: x.softmax(-1), (draw(24, 512),), right, wrong)


def attention(q, k, v):
    scores = q @ k.mT / math.sqrt(q.shape[-1])
    is_later = torch.ones(scores.shape[-2:], dtype=torch.bool).triu(1)
    return scores.masked_fill(is_later, -math.inf).softmax(-1) @ v


def tiled_attention(q, k, v, scale=None, ahead=0, late=0):
    """From row `late` on, each row sees `ahead` keys too many."""
    places, peak, mass, total = torch.arange(q.shape[-2]), torch.tensor(-1e30), 0, 0
    for tile in places.split(32):
        scores = q.float() @ k[..., tile, :].float().mT * (scale or q.shape[-1] ** -0.5)
        last = places + ahead * (places >= late)
        scores = scores.masked_fill(tile > last[:, None], -math.inf)
        old, peak = peak, torch.maximum(peak, scores.detach().amax(-1, keepdim=True))
        weights, factor = (scores - peak).exp(), (old - peak).exp()
        mass = mass * factor + weights.sum(-1, keepdim=True)
        total = total * factor + weights.to(q.dtype).float() @ v[..., tile, :].float()
    return (total / mass).to(q.dtype)


def fused_attention(q, k, v):
    return F.scaled_dot_product_attention(q, k, v, is_causal=True)


def _attentions(reference, draw):
    right = {
        "tiled": tiled_attention,
        "built for its scale": partial(tiled_attention, scale=1 / 8),
        "fused": fused_attention,
    }
    wrong = {
        "1/sqrt(63)": partial(tiled_attention, scale=63**-0.5),
        "a mask off by one": partial(tiled_attention, ahead=1),
        "a mask off by one in the last tile": partial(tiled_attention, ahead=1, late=96),
    }
    return Twins(reference, tuple(draw(1, 2, 128, 64) for _ in "qkv"), right, wrong)


def attentions(draw):
    return _attentions(attention, draw)


def fused_attentions(draw):
    return _attentions(fused_attention, draw)


def padded_attentions(draw):
    """The second sequence has rows that are wholly masked."""

    def plain(q, k, v, mask):
        return (q @ k.mT * q.shape[-1] ** -0.5 + mask).float().softmax(-1).to(q.dtype) @ v

    def wide(q, k, v, mask, factor=1.0):
        scores = q.float() @ k.float().mT * q.shape[-1] ** -0.5 * factor + mask.float()
        return (scores.softmax(-1) @ v.float()).to(q.dtype)

    q, k, v = (draw(2, 3, 48, 32) for _ in "qkv")
    is_kept = torch.ones(2, 1, 48, 48, dtype=torch.bool).tril()
    is_kept[1, ..., :5] = False
    mask = torch.zeros(is_kept.shape, dtype=q.dtype).masked_fill(~is_kept, torch.finfo(q.dtype).min)
    wrong = {
        "a scale": partial(wide, factor=1.05),
        "a factor": lambda *args: wide(*args) * 1.05,
        "a factor in a gradient": lambda q, k, *rest: plain(
            q, _Spoiled.apply(k, lambda g: g * 1.05), *rest
        ),
    }
    return Twins(plain, (*(x.requires_grad_() for x in (q, k, v)), mask), {"wide": wide}, wrong)


def packed_attentions(draw):
    def looped(q, k, v, cu_seqlens, longest):
        ends = cu_seqlens.tolist()
        parts = (slice(a, b) for a, b in itertools.pairwise(ends))
        return torch.cat([attention(q[own], k[own], v[own]) for own in parts])

    def masked(q, k, v, cu_seqlens, longest):
        assert cu_seqlens[-1] == len(q) and cu_seqlens.diff().max() <= longest
        owner = torch.bucketize(torch.arange(len(q)), cu_seqlens, right=True)
        mask = (owner[:, None] == owner).tril()
        return F.scaled_dot_product_attention(q[None], k[None], v[None], mask)[0]

    offsets = torch.tensor([0, 17, 18, 60, 96], dtype=torch.int32)
    return Twins(looped, (*(draw(96, 32) for _ in "qkv"), offsets, 42), {"masked": masked})


def chunked_loss(logits, target, shifts=True):
    z, is_kept = logits.float(), target >= 0
    parts = [part.logsumexp(-1) for part in z.split(256, -1)]
    total = torch.stack(parts).logsumexp(0) if shifts else z.exp().sum(-1).log()
    return (
        (total - z.gather(1, (target * is_kept)[:, None])[:, 0]) * is_kept
    ).sum() / is_kept.sum()


def losses(draw):
    target = torch.where(torch.arange(32) % 8 == 3, -100, torch.arange(32) * 31)
    return Twins(
        lambda logits, target: F.cross_entropy(logits.float(), target),
        (draw(32, 1000), target),
        {"chunked": chunked_loss},
        {"no shift": partial(chunked_loss, shifts=False)},
    )


def divergences(draw):
    """The kernel relies on the targets' summing to 1."""

    def plain(logits, p):
        return -(p * logits.float().log_softmax(-1)).sum(-1)

    def fused(logits, p):
        return (z := logits.float()).logsumexp(-1) - (p * z).sum(-1)

    p = torch.multinomial(torch.ones(16, 64), 256, True, generator=torch.Generator().manual_seed(0))
    return Twins(
        plain, (draw(16, 64).requires_grad_(), F.one_hot(p).sum(1) / 256), {"fused": fused}
    )


def split_product(a, b, partials=torch.float32):
    total = torch.zeros(())
    for left, right in zip(a.float().split(128, 1), b.float().split(128), strict=True):
        total = (total + left @ right).to(partials).float()
    return total.to(a.dtype)


def products(draw):
    def ignores_strides(a, b):
        return split_product(a.as_strided(a.shape, (a.shape[1], 1)), b)

    a, b = draw(48, 1024), draw(1024, 40)
    return Twins(torch.mm, (a, b), {"split": split_product}, {"ignored strides": ignores_strides})


def convolutions(draw):
    def unfolded(x, w, b):
        columns = F.unfold(x.float(), w.shape[2:], padding=1)
        y = w.float().flatten(1) @ columns + b.float()[:, None]
        return y.unflatten(2, (x.shape[2] + 3 - w.shape[2], -1)).to(x.dtype)

    def plain(x, w, b):
        return F.conv2d(x.float(), w.float(), b.float(), padding=1).to(x.dtype)

    args = draw(2, 8, 20, 20), draw(12, 8, 3, 3), draw(12)
    return Twins(plain, args, {"unfolded": unfolded, "the library's": plain})


def swiglus(draw):
    def by_exp(gate, up, limit=math.inf):
        wide = gate.float().clamp(max=limit)
        return (wide / (1 + (-wide).exp()) * up.float()).to(gate.dtype)

    args = draw(32, 256), draw(32, 256)
    wrong = {"a clamp": partial(by_exp, limit=7)}
    return Twins(lambda gate, up: F.silu(gate) * up, args, {"by exp": by_exp}, wrong)


def gelus(draw):
    def by_sigmoid(x):
        h = x.float()
        return (h * torch.sigmoid(2 * math.sqrt(2 / math.pi) * (h + 0.044715 * h**3))).to(x.dtype)

    wrong = {"erf": lambda x: F.gelu(x.float()).to(x.dtype)}
    return Twins(
        partial(F.gelu, approximate="tanh"), (draw(32, 256),), {"by a sigmoid": by_sigmoid}, wrong
    )


def rotaries(draw):
    """The kernel reads half of each table."""

    def plain(x, cos, sin):
        low, high = x.chunk(2, -1)
        return x * cos + torch.cat((-high, low), -1) * sin

    def halves(x, cos, sin):
        (low, high), cos, sin = x.float().chunk(2, -1), cos.chunk(2, -1)[0], sin.chunk(2, -1)[0]
        return torch.cat((low * cos - high * sin, high * cos + low * sin), -1).to(x.dtype)

    x = draw(2, 3, 40, 32).requires_grad_()
    angles = torch.outer(torch.arange(40), 1e4 ** -(torch.arange(16) / 16)).repeat(1, 2)
    return Twins(plain, (x, angles.cos().to(x.dtype), angles.sin().to(x.dtype)), {"halves": halves})


def decays(draw):
    """The kernel divides by the decay, which needs gates near 1."""

    def looped(x, gate):
        state, states = 0, []
        for own, g in zip(x.float(), gate.float(), strict=True):
            states.append(state := g.exp() * state + own)
        return torch.stack(states).to(x.dtype)

    def scanned(x, gate):
        decay = gate.float().cumsum(0).exp()
        return (decay * (x.float() / decay).cumsum(0)).to(x.dtype)

    gate = F.logsigmoid(draw(24, 32, kind="normal")) / 16
    return Twins(looped, (draw(24, 32), gate), {"scanned": scanned})


def cumulative_products(draw):
    def by_logarithms(p):
        return p.double().log().cumsum(-1).exp().to(p.dtype)

    p = 0.75 + draw(8, 24, kind="uniform") / 4
    return Twins(lambda p: p.float().cumprod(-1).to(p.dtype), (p,), {"by logs": by_logarithms})


def quantised_products(draw):
    def quantised(x, rounding):
        scale = x.abs().amax(-1, keepdim=True) / 127
        return rounding(x / scale).clamp(-127, 127).detach(), scale

    def product(x, w, rounding=torch.round, working=None):
        (a, s), (b, t) = quantised(x.to(working or x.dtype), rounding), quantised(w, torch.round)
        return ((a.float() @ b.float().T) * s.float() * t.float().T).to(x.dtype)

    args = draw(24, 256), draw(40, 256)
    right = {"in float32": partial(product, working=torch.float32)}
    return Twins(product, args, right, {"floor": partial(product, rounding=torch.floor)})


class _Spoiled(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, spoil):
        ctx.spoil = spoil
        return x.clone()

    @staticmethod
    def backward(ctx, g):
        return ctx.spoil(g), None


def maxima(draw):
    def plain(x, w):
        return (x * w).amax(-1)

    def wide(x, w):
        return (x.float() * w.float()).amax(-1).to(x.dtype)

    def spoiled(x, w, spoil):
        return plain(x, _Spoiled.apply(w, spoil))

    def one_wrong(g):
        return g + (torch.arange(g.numel()) == 5).view_as(g) * g.std() / 2

    wrong = {
        "a factor in a gradient": partial(spoiled, spoil=lambda g: g * 1.05),
        "one element of a gradient": partial(spoiled, spoil=one_wrong),
    }
    args = draw(64, 256, kind="normal"), draw(256)
    return Twins(plain, args, {"wide": wide}, wrong)


def perceptrons(draw):
    def by_exp(x, up, down):
        h = x.float() @ up.float()
        return (h / (1 + (-h).exp()) @ down.float()).to(x.dtype)

    x, up, down = (draw(*shape, kind="normal") for shape in ((32, 64), (64, 128), (128, 48)))
    args = x, up / 2, down  # On heavier tails this kernel's gradient is truly NaN.
    return Twins(lambda x, up, down: F.silu(x @ up) @ down, args, {"by exp": by_exp})


def routers(draw):
    def plain(logits):
        weights = logits.float().softmax(-1).topk(2).values
        return weights / weights.sum(-1, keepdim=True)

    def first(logits):
        return logits.float().topk(2).values.softmax(-1)

    return Twins(plain, (draw(40, 16, kind="normal"),), {"top first": first})


def blocks(draw):
    x = draw(2, 20, 32)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        module = nn.Sequential(
            nn.RMSNorm(32, 1e-5), nn.Linear(32, 64), nn.SiLU(), nn.Linear(64, 32)
        ).to(x.dtype)

    def fused(x, eps=1e-5):
        norm, up, _, down = module
        h = blocked_rms_norm(x, norm.weight, eps).float() @ up.weight.float().T + up.bias.float()
        return down((h * h.sigmoid()).to(x.dtype))

    return Twins(
        module, (x.requires_grad_(),), {"fused": fused}, {"epsilon": partial(fused, eps=1e-6)}
    )


def optimisers(draw):
    def adam(p, g, m, v):
        m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
        return p - 1e-3 * m / (v.sqrt() + 1e-8), m, v

    def fused(p, g, m, v):
        kind, (p, g, m, v) = p.dtype, (own.float() for own in (p, g, m, v))
        m, v = m * 0.9 + g * 0.1, torch.addcmul(v * 0.999, g, g, value=0.001)
        return tuple(own.to(kind) for own in (p.addcdiv(m, v.sqrt() + 1e-8, value=-1e-3), m, v))

    args = *(draw(2000) for _ in range(3)), draw(2000, kind="uniform") + 0.01
    return Twins(adam, args, {"fused": fused})


FAMILIES = {
    own.__name__: own
    for own in (
        *(rms_norms, layer_norms, group_norms, softmaxes, attentions, fused_attentions),
        *(padded_attentions, packed_attentions, losses, divergences, products, convolutions),
        *(swiglus, gelus, rotaries, decays, cumulative_products, quantised_products, maxima),
        *(batch_norms, perceptrons, routers, blocks, optimisers),
    )
}
