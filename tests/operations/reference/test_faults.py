"""Kinds of faults that real kernels have had. A right kernel passes, and its faulty twin not."""

import functools

import pytest

import verify
from tests.support.references import checked, normal

torch = pytest.importorskip("torch")
F = torch.nn.functional

from tests.support.probing import softmax  # noqa: E402


def suffix_sums(x):
    return x.flip(-1).cumsum(-1).flip(-1)


def blocked_suffix_sums(x, fault):
    """The fault carries a block's second sum, and not its first."""
    blocks, carry = [], 0
    for block in reversed(x.split(128, -1)):
        blocks.insert(0, block @ torch.ones(128, 128).tril() + carry)
        carry = blocks[0][:, int(fault), None]
    return torch.cat(blocks, -1)


def grouped_attention(q, k, v):
    return F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)


def online_attention(q, k, v, fault):
    """The fault gives each head the keys of head mod 2, and not of head div 2."""
    heads = torch.arange(4) % 2 if fault else torch.arange(4) // 2
    k, v, places = k[:, heads].float(), v[:, heads].float(), torch.arange(q.shape[2])
    peak, mass, total = torch.tensor(-1e30), 0, 0
    for tile in places.split(16):
        scores = q.float() @ k[:, :, tile].mT * q.shape[-1] ** -0.5
        scores = scores.masked_fill(tile > places[:, None], -torch.inf)
        old, peak = peak, torch.maximum(peak, scores.detach().amax(-1, keepdim=True))
        weights, scale = (scores - peak).exp(), (old - peak).exp()
        mass = mass * scale + weights.sum(-1, keepdim=True)
        total = total * scale + weights.to(q.dtype).float() @ v[:, :, tile]
    return (total / mass).to(q.dtype)


def split_product(a, b, fault):
    """The fault keeps the partial sums in the operands' type."""
    total = torch.zeros((), dtype=a.dtype if fault else torch.float32)
    for at in range(0, len(b), 64):
        total = total + (a[:, at : at + 64].float() @ b[at : at + 64].float()).to(total.dtype)
    return total.to(a.dtype)


def mean_loss(logits, target, fault):
    """The fault counts the rows that are ignored."""
    is_kept, z = target >= 0, logits.float()
    losses = z.logsumexp(-1) - z[torch.arange(len(z)), target * is_kept]
    return (losses * is_kept).sum() / (len(z) if fault else is_kept.sum())


def rotary(x, frequency, fault=False):
    """The fault stores the angles in float16."""
    angles = torch.arange(len(x))[:, None] * frequency
    angles = angles.half().float() if fault else angles
    even, odd, cos, sin = x[:, ::2].float(), x[:, 1::2].float(), angles.cos(), angles.sin()
    return torch.stack((even * cos - odd * sin, even * sin + odd * cos), -1).flatten(1).to(x.dtype)


def moments_norm(x, w, fault):
    """The fault divides by n - 1."""
    variance, mean = torch.var_mean(x, -1, correction=int(fault), keepdim=True)
    return (x - mean) * (w / (variance + 1e-5).sqrt())


def swiglu(gate, up):
    return F.silu(gate) * up


class FusedSwiglu(torch.autograd.Function):
    """The fault leaves a term out of the gate's gradient."""

    @staticmethod
    def forward(ctx, gate, up, fault):
        ctx.saved = gate.float(), up.float(), fault
        return (gate.float() / (1 + (-gate.float()).exp()) * up.float()).to(gate.dtype)

    @staticmethod
    def backward(ctx, g):
        (gate, up, fault), s = ctx.saved, ctx.saved[0].sigmoid()
        slope = s if fault else s + gate * s * (1 - s)
        return (g * up * slope).to(g.dtype), (g * gate * s).to(g.dtype), None


def delta_rule(q, k, v, beta):
    state, outputs = torch.zeros(k.shape[1], v.shape[1]), []
    for t in range(len(q)):
        state = state + torch.outer(k[t], beta[t] * (v[t] - k[t] @ state))
        outputs.append(q[t] @ state)
    return torch.stack(outputs)


def chunked_delta_rule(q, k, v, beta, fault):
    """The fault leaves the last token of each chunk out of the state."""
    state, outputs = torch.zeros(k.shape[1], v.shape[1]), []
    for q_, k_, v_, b in zip(*(x.split(16) for x in (q, k, v, beta[:, None])), strict=True):
        system = torch.eye(16) + (b * k_ @ k_.T).tril(-1)
        new = torch.linalg.solve_triangular(system, b * (v_ - k_ @ state), upper=False)
        outputs.append(q_ @ state + (q_ @ k_.T).tril() @ new)
        state = state + k_[: 16 - fault].T @ new[: 16 - fault]
    return torch.cat(outputs)


def targets():
    return torch.where(torch.arange(64) % 16 == 0, -100, torch.arange(64) * 7)


KINDS = {
    "a scan's carry": (suffix_sums, blocked_suffix_sums, lambda: [normal(6, 512)]),
    "a head's index": (
        grouped_attention,
        online_attention,
        lambda: [normal(2, n, 48, 16, seed=at).half() for at, n in enumerate((4, 2, 2))],
    ),
    "16-bit partial sums": (
        torch.mm,
        split_product,
        lambda: [normal(24, 4096).bfloat16(), normal(4096, 40).bfloat16()],
    ),
    "a mean over ignored rows": (
        lambda logits, target: F.cross_entropy(logits.float(), target),
        mean_loss,
        lambda: [normal(64, 500).bfloat16(), targets()],
    ),
    "16-bit angles": (
        rotary,
        rotary,
        lambda: [normal(700, 16).half(), 500.0 ** -torch.linspace(0, 1, 8)],
    ),
    "n - 1 for n": (
        lambda x, w: F.layer_norm(x, w.shape, w),
        moments_norm,
        lambda: [normal(8, 4096), normal(4096)],
    ),
    "a gradient's missing term": (
        swiglu,
        lambda gate, up, fault: FusedSwiglu.apply(gate, up, fault),
        lambda: [normal(16, 100, seed=n).bfloat16() for n in (0, 1)],
    ),
    "a state between chunks": (
        delta_rule,
        chunked_delta_rule,
        lambda: [
            normal(48, 8),
            F.normalize(normal(48, 8, seed=1)),
            normal(48, 4),
            normal(48).sigmoid(),
        ],
    ),
}


@pytest.mark.parametrize("kind", KINDS)
def test_the_right_kernel_passes_and_the_faulty_one_does_not(kind):
    reference, kernel, arguments = KINDS[kind]
    problem = verify.Reference(reference, arguments(), backward=True)
    right, wrong = (checked(problem, functools.partial(kernel, fault=f)) for f in (False, True))
    assert right.verdict == "pass", right.reason
    assert wrong.verdict in ("fail", "suspect"), wrong.reason


def rounded(x, bits):
    fraction, exponent = torch.frexp(x)
    return torch.ldexp((fraction * 2**bits).round() / 2**bits, exponent)


def fast_tanh(x):
    return rounded(x.tanh(), 12)


def half_sums(x):
    return functools.reduce(torch.add, x.half().T).float()


def tf32_product(a, b):
    return rounded(a, 11) @ rounded(b, 11)


@pytest.mark.parametrize(
    ("cause", "reference", "kernel", "shapes", "arithmetic"),
    [
        ("TF32 products", torch.mm, tf32_product, [(16, 4096), (4096, 24)], {"matmul": "tf32"}),
        ("16-bit sums", lambda x: x.sum(-1), half_sums, [(200, 256)], {"accumulate": "float16"}),
        ("a fast exp", torch.tanh, fast_tanh, [(10, 100)], {"fast_math": True}),
    ],
)
def test_other_arithmetic_is_named_and_passes_once_declared(
    cause, reference, kernel, shapes, arithmetic
):
    args = [normal(*shape) for shape in shapes]
    certificate = checked(verify.Reference(reference, args), kernel)
    assert certificate.verdict in ("fail", "suspect")
    assert certificate.outputs[0].diagnosis.causes[0].startswith(cause)
    declared = verify.Reference(reference, args, arithmetic=arithmetic)
    assert checked(declared, kernel).verdict == "pass"


@pytest.mark.parametrize(
    ("kind", "causes"),
    [
        ("a scan's carry", []),
        ("16-bit partial sums", ["16-bit sums"]),
        ("n - 1 for n", ["a wrong f"]),
    ],
)
def test_only_a_fitting_cause_is_named(kind, causes):
    reference, kernel, arguments = KINDS[kind]
    args = arguments()
    found = checked(verify.Reference(reference, args), kernel(*args, True)).outputs[0].diagnosis
    assert len(found.causes) == len(causes) and all(map(str.startswith, found.causes, causes))


@pytest.mark.parametrize(
    ("place", "pattern"),
    [
        ((..., slice(-32, None), slice(None)), "along axis 2, at positions 64 to 95 (the last)"),
        ((slice(None), 2), "along axis 1, at position 2"),
        ((..., slice(63, None, 64)), "the position along axis 3 mod 64 is 63"),
    ],
    ids=["the last tile", "one head", "every 64th column"],
)
def test_a_failure_names_its_output_pattern_and_size(place, pattern):
    def spoiled(gate, up):
        factor = torch.ones_like(up)
        factor[place] = 1.01
        return swiglu(gate, up.detach() + factor * (up - up.detach()))

    problem = verify.Reference(
        swiglu, [normal(2, 3, 96, 320, seed=n) for n in (0, 1)], backward=True
    )
    with pytest.raises(AssertionError, match=r"^FAIL: gradient of up: index \[") as raised:
        verify.assert_accurate(problem, spoiled, backend="cpu", budget=1, probes=False)
    for part in (pattern, "times its allowance", "the error over its limit is"):
        assert part in str(raised.value)


def gated_attention(q, k, v, gate):
    state, outputs = torch.zeros(8, 8), []
    for q_, k_, v_, g in zip(*(x.float() for x in (q, k, v, gate)), strict=True):
        state = g.exp()[:, None] * state + k_[:, None] * v_
        outputs.append((q_[:, None] * state).sum(0))
    return torch.stack(outputs).to(q.dtype), state


def chunked_gated_attention(q, k, v, gate, narrow, state_type=torch.float32):
    def dot(a, b):
        return narrow(a) @ narrow(b)

    state, outputs = torch.zeros(8, 8), []
    for q_, k_, v_, g in zip(*(x.float().split(8) for x in (q, k, v, gate)), strict=True):
        decay = g.cumsum(0).exp()
        scores = dot(q_ * decay, (k_ / decay).T).tril()
        outputs.append(dot(q_ * decay, state) + dot(scores, v_))
        state = decay[-1, :, None] * state + dot((k_ * (decay[-1] / decay)).T, v_)
        state = state.to(state_type).float()
    return torch.cat(outputs).to(q.dtype), state


def gated_arguments(steps):
    return [
        *(normal(steps, 8, seed=n) for n in range(3)),
        F.logsigmoid(normal(steps, 8, seed=3)) / 16,
    ]


@pytest.mark.parametrize(
    ("dtype", "steps"), [(torch.float32, 48), (torch.float16, 4), (torch.bfloat16, 48)]
)
def test_a_loop_may_be_taken_in_chunks_with_products_in_the_inputs_type(dtype, steps):
    args = gated_arguments(steps)
    problem = verify.Reference(gated_attention, [x.to(dtype) for x in args], backward=True)
    kernel = functools.partial(chunked_gated_attention, narrow=lambda x: x.to(dtype).float())
    certificate = checked(problem, kernel)
    assert certificate.verdict == "pass", certificate.reason
    coarser = torch.float16 if dtype == torch.float32 else torch.float8_e4m3fn
    assert checked(problem, functools.partial(kernel, state_type=coarser)).verdict != "pass"


def test_tf32_in_a_chunked_loop_is_named_and_can_be_declared():
    args = gated_arguments(48)
    result = chunked_gated_attention(*args, lambda x: rounded(x, 11))
    found = checked(verify.Reference(gated_attention, args), result)
    assert found.verdict != "pass" and "TF32" in found.outputs[0].diagnosis.causes[0]
    declared = verify.Reference(gated_attention, args, arithmetic={"matmul": "tf32"})
    assert checked(declared, result).verdict == "pass"


def causes(reference, x, result, **keys):
    certificate = verify.check(verify.Reference(reference, (x,), **keys), result, budget=1)
    return certificate.outputs[0].diagnosis.causes


def test_limits_tighter_than_rounding_are_named_and_not_fast_math():
    x = normal(16, 256)
    (cause,) = causes(softmax, x, softmax(x), accept={"max_ulp": "1/2"})
    assert cause.startswith("limits in [accept]")
    (cause,) = causes(softmax, x, softmax(x.half()).float(), accept={"max_ulp": "1/2"})
    assert "float16" in cause


def test_bfloat16_is_not_called_float16():
    x = normal(16, 256)
    (cause,) = causes(softmax, x, softmax(x).bfloat16().float())
    assert "bfloat16" in cause
    narrow = x.bfloat16()
    (cause,) = causes(softmax, narrow, narrow.exp() * (1 / narrow.exp().sum(-1, keepdim=True)))
    assert "bfloat16" in cause
