"""What the probes of a reference must not blame a kernel for."""

import functools
import itertools

import pytest

import verify

torch = pytest.importorskip("torch")
F = torch.nn.functional

from tests.support import twins  # noqa: E402
from tests.support.probing import checked, draw, family, probes_of, softmax  # noqa: E402


def test_constant_labels_and_lengths_are_not_varied():
    def hinge(x, y):
        return torch.where(y == 1, x, (1 - x).relu()).mean()

    def head(x, n):
        return (x * (torch.arange(x.shape[1]) < n)).sum(-1)

    x = draw(32, 64)
    assert checked(F.hinge_embedding_loss, (x, -torch.ones(32, 64)), hinge).verdict == "pass"
    lengths = torch.full((32, 1), 64.0)
    assert checked(head, (x, lengths), lambda x, n: head(x, n.long())).verdict == "pass"


def test_a_tokens_experts_stay_distinct():
    def reference(p, ids, y):
        return torch.einsum("te,ted->td", torch.zeros(y.shape[:2]).scatter(1, ids, p), y)

    def kernel(p, ids, y):
        return (y[torch.arange(len(y))[:, None], ids] * p[..., None]).sum(1)

    args = *draw(24, 8).softmax(-1).topk(2), draw(24, 8, 40)
    assert "sizes one off a tile" in probes_of(reference, args, kernel).passed


def test_a_kernel_may_regroup_16_bit_products():
    args = list(
        itertools.starmap(twins.drawing(torch.bfloat16), [(8, 32), (32, 24), (32, 4), (4, 24)])
    )
    reference, kernel = lambda x, w, a, b: x @ w + x @ a @ b, lambda x, w, a, b: x @ (w + a @ b)
    assert probes_of(reference, args, kernel).passed


def test_a_kernel_may_read_half_of_a_table_that_repeats():
    def reference(x, angles):
        low, high = x.chunk(2, -1)
        return x * angles.cos() + torch.cat([-high, low], -1) * angles.sin()

    def halves(x, angles):
        (low, high), half = x.chunk(2, -1), angles.chunk(2, -1)[0]
        cos, sin = half.cos(), half.sin()
        return torch.cat([low * cos - high * sin, high * cos + low * sin], -1)

    assert probes_of(reference, (draw(24, 64), draw(24, 32).repeat(1, 2)), halves).passed


def test_attention_may_fold_its_scale_into_16_bit_queries():
    def reference(q, k, v):
        return ((q.float() @ k.float().mT / 8).softmax(-1) @ v.float()).to(q.dtype)

    def kernel(q, k, v):
        scores = (q * (1.44269504 / 8)).float() @ k.float().mT
        weights = (scores - scores.amax(-1, keepdim=True)).exp2()
        return (weights.to(q.dtype).float() @ v.float() / weights.sum(-1, True)).to(q.dtype)

    args = tuple(draw(2, 48, 64).bfloat16() for _ in "qkv")
    assert "a sharp softmax" in probes_of(reference, args, kernel).passed

    def largest(q, k, _):
        return (q.float() @ k.float().mT / 8).amax(-1)

    for wide in (largest, lambda q, k, v: reference(q.float(), k.float(), v.float())):
        assert checked(wide, args, wide(*args) * 1.005).verdict != "pass"


@pytest.mark.parametrize("name", twins.FAMILIES)
@pytest.mark.parametrize(
    ("dtype", "data", "backward"),
    [
        (torch.bfloat16, "normal", False),
        (torch.bfloat16, "heavy", True),
        (torch.float32, "uniform", False),
    ],
    ids=["bfloat16", "with gradients", "float32"],
)
@pytest.mark.long
def test_right_kernels_that_go_other_ways_pass(name, dtype, data, backward):
    reference, args, right, _ = family(name, dtype, data)
    for kernel in right.values():
        assert len(probes_of(reference, args, kernel, backward=backward).passed) >= 2


def whole_tiles(x):
    y = torch.zeros_like(x)
    width = x.shape[-1] // 16 * 16
    y[..., :width] = x[..., :width].softmax(-1)
    return y


def test_sums_that_cublas_splits_are_blamed_only_at_the_cases_own_size():
    matmul = torch.backends.cuda.matmul

    def as_cublas(a, b):
        if len(b) % 8 == 0 or not matmul.allow_bf16_reduced_precision_reduction:
            return a @ b
        return sum(map(torch.mm, a.chunk(16, 1), b.chunk(16)))

    a, b = draw(24, 512).bfloat16(), draw(512, 16).bfloat16()
    assert "sizes one off a tile" in probes_of(torch.mm, (a, b), as_cublas).passed
    assert matmul.allow_bf16_reduced_precision_reduction
    assert checked(torch.mm, (a[:, 1:], b[1:]), as_cublas).verdict != "pass"


def test_an_unchecked_tile_is_blamed_unless_its_axis_is_fixed():
    x = draw(8, 16)
    failure = checked(softmax, (x,), whole_tiles).function.probes.failure
    assert failure.name == "sizes one off a tile" and '"x.shape[1]"' in failure.reason
    assert failure.name in probes_of(softmax, (x,), whole_tiles, fixed="x.shape[-1]").passed
    assert failure.name not in probes_of(softmax, (x,), whole_tiles, fixed=["shape"]).passed


def test_nothing_that_is_fixed_changes():
    x, w, seen = draw(8, 64), draw(64), []

    def kernel(*args):
        seen.append(args)
        return twins.rms_norm(*args)

    probes_of(twins.rms_norm, (x, w), kernel, fixed=["x.strides", "w.values", "w.shape[0]"])
    assert len(seen) > 5 and all(a.is_contiguous() and torch.equal(b, w) for a, b in seen)
    assert probes_of(twins.rms_norm, (x, w), kernel, fixed=["shape", "strides", "values"]).skipped


@pytest.mark.parametrize(
    ("fixed", "cause"),
    [
        ("y.shape", "unknown tensor 'y'"),
        ("x.shape[2]", r"x has the shape \(2, 3\)"),
        ("shape[0]", "expected"),
        ("x", "expected"),
        ([1], "fixed"),
    ],
)
def test_a_wrong_declaration_is_refused(fixed, cause):
    with pytest.raises(verify.InputError, match=cause):
        verify.Reference(softmax, (draw(2, 3),), fixed=fixed)


def test_a_kernel_may_refuse_by_raising():
    def picky(x):
        assert x.is_contiguous() and x.shape[-1] % 16 == 0
        return whole_tiles(x)

    probes = probes_of(softmax, (draw(8, 64),), picky)
    assert probes.untried == ["the kernel raised on 'other strides'"]
    assert "sizes one off a tile" in probes.passed  # With the rows that it takes.


def test_a_size_that_is_built_in_is_found_and_kept():
    probes = probes_of(lambda x: x.mean(-1), (draw(8, 256),), lambda x: x.sum(-1) / 256)
    assert probes.untried == ["the kernel seems built for x.shape[1] = 256"]


@pytest.mark.parametrize("rows", [4, pytest.param(1024, marks=pytest.mark.long)])
def test_constant_data_does_not_hide_a_size_that_is_built_in(rows):
    def reference(x):
        return (x / x.shape[-1] ** 0.5).softmax(-1)

    x = torch.ones(rows, 256)
    assert probes_of(reference, (x,), lambda x: (x / 16).softmax(-1), fixed="x.shape[0]").passed


def test_autograd_may_overflow_behind_an_activation_that_saturates():
    reference, args, right, _ = family("perceptrons")
    assert "large values" not in probes_of(reference, args, right["by exp"], backward=True).passed


def test_a_kernel_may_have_its_own_copy_of_a_weight_but_not_of_the_result():
    x, w = draw(8, 32), draw(32, 24)
    probes = probes_of(torch.mm, (x, w), lambda x, _: x @ w)
    assert "the kernel seems to have its own copy of args[1]" in probes.untried
    assert checked(torch.mm, (x, w), lambda *_: x @ w).verdict == "fail"


def test_a_kernel_may_have_its_own_copy_of_a_weight_that_is_passed_twice():
    x, w = draw(8, 32), draw(32, 32)
    assert probes_of(lambda x, a, b: x @ a @ b, (x, w, w), lambda x, *_: x @ w @ w).untried


def test_a_kernel_may_count_on_equal_arguments_whose_values_are_fixed():
    x = draw(8, 32)
    probes_of(lambda a, b: a @ b.T, (x, x), lambda a, b: a @ a.T, fixed=["a.values", "b.values"])


@pytest.mark.parametrize(
    "form",
    [
        F.normalize,
        softmax,
        torch.tril,
        lambda x: (x + x.T) / 2,
        lambda x: x.sort(0).values,
        lambda x: x.sort(1).values,
    ],
    ids=["unit rows", "distributions", "triangular", "symmetric", "sorted", "sorted rows"],
)
def test_equal_arguments_keep_their_meaning(form):
    def kernel(a, b):
        is_kept = (b.sum(1) - 1).abs().max() < 1e-5 if form is softmax else b.allclose(form(b))
        return (a * b + a) * is_kept

    x = form(draw(16, 16))
    probes_of(lambda a, b: a * b + a, (x, x), kernel, fixed=["shape"])


def test_a_number_that_equals_a_size_follows_it():
    def norm(x, width, less=0):
        assert width == x.shape[-1]
        return twins.blocked_rms_norm(x, torch.ones(()), less=less)

    args = draw(8, 4096).bfloat16(), 4096
    assert not probes_of(lambda x, width: F.rms_norm(x, [width], eps=1e-5), args, norm).untried
    assert checked(norm, args, functools.partial(norm, less=1)).verdict == "fail"


def test_an_argument_that_the_reference_ignores_still_fits_the_others():
    x = draw(8, 64)
    args = x, x.logsumexp(-1, keepdim=True)
    assert probes_of(lambda x, total: softmax(x), args, lambda x, total: (x - total).exp()).passed


def test_inputs_keep_their_meaning():
    def reference(x, unit, p, symmetric, scale, places, mask):
        return (x * unit * p @ symmetric)[:, places] / scale + mask[:, places].exp()

    def kernel(x, unit, p, symmetric, scale, places, mask):
        is_sound = (
            torch.allclose(unit.norm(dim=-1), torch.ones(())),
            torch.allclose(p.sum(-1), torch.ones(())),
            torch.equal(symmetric, symmetric.T),
            (scale > 0.5).all(),
            (places.diff() > 0).all(),
            ((mask == 0) | (mask == -torch.inf)).all(),
        )
        return reference(x, unit, p, symmetric, scale, places, mask) * all(is_sound)

    x, square = draw(8, 32), draw(32, 32)
    tables = F.normalize(draw(8, 32)), softmax(draw(8, 32)), square + square.T
    mask = torch.zeros(8, 32).masked_fill(draw(8, 32) > 1, -torch.inf)
    args = x, *tables, 1 + draw(8, 12).abs(), torch.arange(12) * 2, mask
    assert len(probes_of(reference, args, kernel).passed) >= 5


def test_an_input_outside_the_domain_is_not_tried():
    def kernel(x):
        assert (x > -9).all()
        return (x + 9).log()

    probes = probes_of(lambda x: (x + 9).log(), (draw(8, 64),), kernel)
    assert "large values" not in probes.passed and not probes.untried


@pytest.mark.parametrize(
    ("formula", "low"),
    [
        (lambda p, x, clamp: x * clamp(p, 1e-7, 1 - 1e-7).log(), 0.01),
        (lambda p, x, clamp: x * clamp((1 - p).log(), -100, None), 0.01),
        (lambda v, x, clamp: F.hardtanh(x / clamp(v + x * x, 1e-12, None).sqrt(), -9, 9), 0.01),
        (lambda g, x, clamp: x * clamp(g, None, 1), 0.01),
        (lambda g, x, clamp: x * clamp(g[0], 0.005, 1), 0.01),
        (lambda g, x, clamp: (x / clamp(g, 0, 1).cumsum(-1).exp()).cumsum(-1), 0.01),
        (lambda g, x, clamp: x * clamp(g.cumsum(-1), None, 0).exp(), -1),
        (lambda k, x, clamp: x / clamp(k.sum(-1, True), 1e-6, None), 0.01),
    ],
    ids=[
        "probabilities",
        "a log",
        "variances",
        "gates",
        "two limits",
        "decays",
        "log gates",
        "a divisor",
    ],
)
def test_a_kernel_may_leave_out_a_clamp_that_only_guards_a_domain(formula, low):
    reference = functools.partial(formula, clamp=torch.clamp)
    kernel = functools.partial(formula, clamp=lambda x, *_: x)
    assert probes_of(
        reference, (low + 0.98 * draw(8, 64, kind="uniform"), draw(8, 64)), kernel
    ).passed


def test_a_vector_of_limits_keeps_its_sign():
    def kernel(x, c):
        return x.sign() * x.abs().minimum(c)

    args = draw(8, 64, kind="uniform"), 2 + draw(64, kind="uniform")
    assert "untaken branches" in probes_of(lambda x, c: x.clamp(-c, c), args, kernel).passed


def test_a_vector_of_divisors_keeps_its_sign():
    args = draw(8, 64), 1 + draw(64, kind="uniform")
    assert probes_of(lambda x, scale: x / scale.abs().clamp(min=1e-8), args, torch.div).passed


def test_a_far_limit_does_not_overflow_a_kernel_with_16_bit_products():
    def reference(x, w):
        return (x @ w).clamp(-65504, 65504)

    args = draw(8, 64).half(), draw(64, 24).half()
    assert "untaken branches" not in probes_of(reference, args, reference).passed


def test_a_kernel_may_truncate_places_that_are_not_negative():
    args = (draw(8, 64, kind="uniform"),)
    assert probes_of(lambda x: (8 * x).floor(), args, lambda x: (8 * x).trunc()).passed


def test_a_gate_stays_one_where_a_signed_input_reaches_the_branch():
    def reference(gate, x):
        return F.hardtanh(gate * x / 9)

    args = draw(8, 64, kind="uniform"), draw(8, 64)
    found = probes_of(reference, args, lambda gate, x: reference(gate.clamp(0, 1), x))
    assert "untaken branches" in found.passed


@pytest.mark.parametrize(
    ("start", "reduce", "merge"),
    [
        (0.0, torch.sum, torch.add),
        (1.0, torch.sum, torch.mul),
        (-torch.inf, torch.amax, torch.maximum),
        (3e38, torch.amin, torch.minimum),
    ],
)
def test_a_kernel_may_start_from_a_constant_that_the_reference_overwrites(start, reduce, merge):
    def kernel(x, y):
        return merge(y, reduce(x, 1), out=y)

    args = draw(8, 64), torch.full((8,), start)
    assert probes_of(lambda x, y: y.copy_(reduce(x, 1)), args, kernel).passed


def test_a_kernel_may_break_ties_in_its_own_way():
    x = torch.linspace(-2, 2, 256).view(4, 64)
    x[:, :2] = 0.125 + x[:, 2:16].amax(-1, keepdim=True)  # They are the largest of a short row.
    probes = probes_of(lambda x: x.amax(-1), (x,), lambda x: x.max(-1).values, backward=True)
    assert "outliers" in probes.passed and "short rows" not in probes.passed


def test_a_reference_that_has_changed_blames_no_kernel():
    factor = 2.0
    problem = verify.Reference(lambda x: factor * x, (draw(8, 64),))
    factor = 3.0
    certificate = verify.check(problem, lambda x: x + x, budget=1)
    assert certificate.verdict == "pass" and "no longer" in certificate.function.probes.skipped


@pytest.mark.parametrize("seed", range(4))
def test_equal_terms_blame_no_sum_in_float32_and_no_regrouping(seed):
    torch.manual_seed(seed)
    x, w, c = (torch.randn(*own).bfloat16() for own in ((8, 1000), (1000, 24), (24, 40)))

    def serial(x):
        terms = (x.float() * (1 / x.shape[-1])).numpy()
        return torch.from_numpy(terms.cumsum(-1)[:, -1].copy())

    probes_of(lambda x: x.float().mean(-1), (x,), serial)
    probes_of(lambda x, w, c: (x @ w) @ c, (x, w, c), lambda x, w, c: x @ (w @ c))


def test_heads_that_repeat_stay_equal():
    narrow = twins.drawing(torch.bfloat16)
    q, k = narrow(4, 6, 32), narrow(1, 10, 32).repeat(4, 1, 1)
    found = probes_of(lambda q, k: q @ k.mT, (q, k), lambda q, k: q @ k[0].T)
    assert "equal terms" in found.passed
