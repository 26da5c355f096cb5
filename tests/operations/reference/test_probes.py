"""Probes catch what one input hides, and blame no kernel for an input that it is not meant for."""

import functools
import itertools
import platform
import random
import shlex
from pathlib import Path

import pytest

import verify
from verify import cli

torch = pytest.importorskip("torch")
F = torch.nn.functional

from tests.support import twins  # noqa: E402

draw = twins.drawing(torch.float32)


def checked(reference, args, kernel, **keys):
    return verify.check(verify.Reference(reference, args, **keys), kernel, budget=1)


def probes_of(reference, args, kernel, **keys):
    """Of a kernel that must pass."""
    certificate = checked(reference, args, kernel, **keys)
    assert certificate.verdict == "pass", certificate.reason
    return certificate.function.probes


def family(name, dtype=torch.bfloat16, data="normal"):
    return twins.FAMILIES[name](twins.drawing(dtype, data))


@pytest.mark.parametrize(
    ("name", "fault", "probe"),
    [
        ("rms_norms", "n - 1", "short rows"),
        ("batch_norms", "n - 1", "short rows"),
        ("rms_norms", "epsilon", "tiny values"),
        ("layer_norms", "epsilon", "tiny values"),
        ("blocks", "epsilon", "tiny values"),
        ("softmaxes", "no shift", "large logits"),
        ("softmaxes", "a maximum from zero", "an offset"),
        ("swiglus", "a clamp", "large values"),
        ("quantised_products", "floor", "outliers"),
        ("products", "ignored strides", "other strides"),
    ],
)
def test_a_probe_catches_in_bfloat16_what_the_case_hides(name, fault, probe):
    reference, args, _, wrong = family(name)
    certificate = checked(reference, args, wrong[fault])
    failure = certificate.function.probes.failure
    assert {output.verdict for output in certificate.outputs} == {"pass"}
    assert (failure.name, certificate.verdict) == (probe, failure.verdict)
    assert certificate.reason.startswith(f"the probe '{probe}'") and "fixed = [" in failure.reason


@pytest.mark.parametrize(
    ("name", "fault", "backward"),
    [
        ("attentions", "a mask off by one", False),
        ("attentions", "a mask off by one in the last tile", False),
        ("quantised_products", "floor", True),
        ("maxima", "a factor in a gradient", True),
        ("maxima", "one element of a gradient", True),
        pytest.param("padded_attentions", "a factor in a gradient", True, marks=pytest.mark.long),
    ],
)
def test_it_is_caught_in_bfloat16(name, fault, backward):
    reference, args, _, wrong = family(name)
    assert checked(reference, args, wrong[fault], backward=backward).verdict in ("fail", "suspect")


@pytest.mark.long
@pytest.mark.parametrize("name", ["attentions", "fused_attentions"])
def test_an_attention_sink_shows_a_scale_of_one_over_root_63_in_bfloat16(name):
    reference, args, _, wrong = family(name, data="uniform")
    certificate = checked(reference, args, wrong["1/sqrt(63)"])
    assert {output.verdict for output in certificate.outputs} == {"pass"}
    assert certificate.verdict == "suspect"
    assert certificate.function.probes.failure.name.startswith("an attention sink")


def test_constant_inputs_are_varied():
    x, w = torch.ones(8, 64), torch.ones(64)
    for kernel in (lambda x, w: x * 1, lambda x, w: x.flip(0) * w):
        assert checked(torch.mul, (x, w), kernel).function.probes.failure.name == "varied values"


def test_constant_values_do_not_hide_wrong_scores():
    def reference(q, k, v):
        return (q @ k.mT).softmax(-1) @ v

    args = draw(2, 8, 16), draw(2, 24, 16), torch.full((2, 24, 16), 1.5)
    found = checked(reference, args, lambda q, k, v: reference(q[..., 1:], k[..., 1:], v))
    assert found.verdict == "fail" and "varied values" in found.reason


def test_constant_labels_and_lengths_are_not_varied():
    def hinge(x, y):
        return torch.where(y == 1, x, (1 - x).relu()).mean()

    def head(x, n):
        return (x * (torch.arange(x.shape[1]) < n)).sum(-1)

    x = draw(32, 64)
    assert checked(F.hinge_embedding_loss, (x, -torch.ones(32, 64)), hinge).verdict == "pass"
    lengths = torch.full((32, 1), 64.0)
    assert checked(head, (x, lengths), lambda x, n: head(x, n.long())).verdict == "pass"


def test_ones_beside_zeros_are_varied_too():
    def reference(x, w, b):
        return F.layer_norm(x, w.shape, w, b)

    args = draw(8, 64), torch.ones(64), torch.zeros(64)
    assert checked(reference, args, lambda x, w, b: F.layer_norm(x, w.shape)).verdict == "fail"


@pytest.mark.parametrize(
    ("reference", "kernel", "args", "probe"),
    [
        (F.relu, torch.clone, [draw(8, 64, kind="uniform")], "varied values"),
        (F.leaky_relu, F.relu, [draw(8, 64, kind="uniform")], "varied values"),
        (lambda x: x.clamp(max=30), torch.clone, [draw(8, 64)], "huge values"),
        (F.softplus, lambda x: x.exp().log1p(), [draw(8, 64)], "huge values"),
        (torch.add, lambda x, _: x * 1, [draw(8, 64), torch.zeros(8, 64)], "varied values"),
    ],
)
def test_an_input_that_never_takes_a_branch(reference, kernel, args, probe):
    assert checked(reference, args, kernel).function.probes.failure.name == probe


def test_a_miscount_is_no_size_that_is_built_in():
    def kernel(x, w):
        assert x.shape[-1] <= 256
        return twins.blocked_rms_norm(x, w, less=1)

    args = draw(8, 256).bfloat16(), draw(256).bfloat16()
    assert checked(twins.rms_norm, args, kernel).verdict == "fail"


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


def test_likely_labels_show_that_smoothing_is_ignored():
    args = draw(256, 1000).bfloat16(), torch.arange(256) * 3
    found = checked(lambda z, y: F.cross_entropy(z, y, label_smoothing=0.1), args, F.cross_entropy)
    assert (found.outputs[0].verdict, found.function.probes.failure.name) == (
        "pass",
        "likely labels",
    )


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
        pytest.param(torch.bfloat16, "normal", False, marks=pytest.mark.long),
        pytest.param(torch.bfloat16, "heavy", True, marks=pytest.mark.long),
        pytest.param(torch.float32, "uniform", False, marks=pytest.mark.long),
    ],
    ids=["bfloat16", "with gradients", "float32"],
)
def test_right_kernels_that_go_other_ways_pass(name, dtype, data, backward):
    reference, args, right, _ = family(name, dtype, data)
    for kernel in right.values():
        assert len(probes_of(reference, args, kernel, backward=backward).passed) >= 2


def softmax(x):
    return x.softmax(-1)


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


def test_a_kernel_may_break_ties_in_its_own_way():
    x = torch.linspace(-2, 2, 256).view(4, 64)
    x[:, :2] = 0.125 + x[:, 2:16].amax(-1, keepdim=True)  # They are the largest of a short row.
    probes = probes_of(lambda x: x.amax(-1), (x,), lambda x: x.max(-1).values, backward=True)
    assert "outliers" in probes.passed and "short rows" not in probes.passed


def test_a_variance_in_one_pass_is_too_unstable_for_float32_but_not_for_bfloat16():
    def one_pass(x):
        mean = (h := x.float()).mean(-1, keepdim=True)
        variance = h.square().mean(-1, keepdim=True) - mean.square()
        return ((h - mean) * (variance + 1e-5).rsqrt()).to(x.dtype)

    def reference(x):
        return F.layer_norm(x, x.shape[-1:])

    x = draw(16, 512)
    assert checked(reference, (x,), one_pass).function.probes.failure.name == "an offset"
    assert "an offset" in probes_of(reference, (x.bfloat16(),), one_pass).passed


def test_a_reference_that_has_changed_blames_no_kernel():
    factor = 2.0
    problem = verify.Reference(lambda x: factor * x, (draw(8, 64),))
    factor = 3.0
    certificate = verify.check(problem, lambda x: x + x, budget=1)
    assert certificate.verdict == "pass" and "no longer" in certificate.function.probes.skipped


def test_probes_are_traced_under_the_autocast_of_the_case():
    with torch.autocast("cpu", torch.bfloat16):
        problem = verify.Reference(torch.mm, (draw(8, 64), draw(64, 24)))
    certificate = verify.check(problem, lambda a, b: a.bfloat16() @ b.bfloat16(), budget=1)
    assert certificate.verdict == "pass" and len(certificate.function.probes.passed) > 4


@pytest.mark.long
def test_a_compiled_kernel_is_not_compiled_again():
    graphs = []
    kernel = torch.compile(
        functools.partial(twins.blocked_rms_norm, eps=1e-6),
        backend=lambda graph, _: graphs.append(graph) or graph,
    )
    reference, args, *_ = family("rms_norms")
    assert checked(reference, args, kernel).function.probes.failure.name == "tiny values"
    assert len(graphs) == 1


def test_a_large_case_is_probed_on_small_inputs():
    sizes = []

    def kernel(x, w):
        sizes.append(x.numel())
        return twins.blocked_rms_norm(x, w)

    x = draw(4, 128, 1024)
    assert len(probes_of(twins.rms_norm, (x, draw(1024)), kernel).passed) > 6
    assert sum(sizes[2:]) <= 2 * x.numel()


def test_probes_leave_the_users_things_alone_and_repeat():
    module, x = torch.nn.BatchNorm1d(12), draw(16, 12).requires_grad_()
    problem = verify.Reference(module, (x,), backward=True)

    def things():
        tensors = (x, torch.get_rng_state(), *module.state_dict().values())
        return [own.tolist() for own in tensors], random.getstate(), x.grad, module.weight.grad

    before = things()
    first, second = (verify.check(problem, lambda x: module(x), budget=1) for _ in range(2))
    assert first.function.probes.passed and first.function == second.function
    assert things() == before


@pytest.mark.parametrize(
    "device",
    [
        pytest.param(
            "cpu", marks=pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="no glibc")
        ),
        pytest.param("cuda", marks=pytest.mark.gpu),
    ],
)
@pytest.mark.parametrize("width", [4, 1000, 400_000])
def test_an_unwritten_element_is_nan_even_where_zero_is_right(device, width):
    def lazy(x):
        y = torch.empty_like(x)
        y[x > 0] = x[x > 0]
        return y

    problem = verify.Reference(torch.relu, (torch.linspace(-1, 1, width, device=device),))
    assert "is NaN" in verify.check(problem, lazy, probes=False, budget=1).reason


@pytest.mark.gpu
def test_no_probe_trips_an_assertion_on_the_gpu():
    logits, target = draw(8, 64).cuda(), torch.arange(8, device="cuda") * 9

    def loss(logits):
        return F.cross_entropy(logits, target)

    assert probes_of(loss, (logits,), loss, backward=True).passed
    torch.cuda.synchronize()


MINE = """
import torch
def reference(x, w, bias=None, eps=1e-5):
    return torch.nn.functional.rms_norm(x, w.shape, w, eps)
def wrong_epsilon(x, w, bias=None, eps=1e-5):
    return reference(x, w, eps=eps / 10)
def ignored_strides(x, w, bias=None, eps=1e-5):
    return reference(x.as_strided(x.shape, (x.shape[1], 1)), w)
"""


@pytest.mark.parametrize("kernel", ["wrong_epsilon", "ignored_strides"])
def test_a_shrunk_probe_is_replayed_by_the_command(kernel, monkeypatch):
    monkeypatch.setattr("verify.runtime.process.supervised", lambda task, _: task())
    Path("mine.py").write_text(MINE)
    Path("case.toml").write_text(
        'operation = "reference"\nreference = "mine.py:reference"\nbackward = true\n'
        'arithmetic = { flush = true }\nfixed = "w.values"\n[inputs]\n'
        'x = { shape = [32, 256], dtype = "bfloat16" }\nw = { shape = [256], dtype = "bfloat16" }\n'
    )
    certificate = verify.check(verify.load("case.toml"), f"mine.py:{kernel}", budget=1)
    failure = certificate.function.probes.failure
    assert "x bfloat16[4, 4]" in failure.problem
    command = [*shlex.split(failure.command)[1:], "--budget=1"]
    assert (cli.run(command), cli.run([*command, "--kernel=mine.py:reference"])) == (1, 0)
    assert "flush = true" in Path(failure.case).read_text()


def test_a_probe_without_addresses_is_replayed_by_the_statement():
    reference, args, right, wrong = family("blocks")
    failure = checked(reference, args, wrong["epsilon"], backward=True).function.probes.failure
    names = {"verify": verify, "torch": torch, "reference": reference}
    assert eval(failure.command, names | {"kernel": right["fused"]}).verdict == "pass"
    with pytest.raises(AssertionError, match=r"^FAIL"):
        eval(failure.command, names | {"kernel": wrong["epsilon"]})
