"""Probes catch what one input hides, and leave an input that shows it again."""

import functools
import platform
import random
import shlex
from pathlib import Path

import numpy as np
import pytest

import verify
from verify import cli

torch = pytest.importorskip("torch")
F = torch.nn.functional

from tests.support import twins  # noqa: E402
from tests.support.probing import checked, draw, family, probes_of  # noqa: E402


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


def test_equal_terms_show_a_running_sum_in_bfloat16():
    def reference(x, up, down):
        return (x @ up).relu().square() @ down

    def kernel(x, up, down, kind=torch.bfloat16):
        h, total = (x.float() @ up.float()).relu().square(), 0
        for a, b in zip(h.chunk(64, 1), down.float().chunk(64), strict=True):
            total = (total + a @ b).to(kind).float()
        return total.to(x.dtype)

    narrow = twins.drawing(torch.bfloat16)
    args = narrow(52, 88), narrow(88, 320) / 10, narrow(320, 88) / 20
    certificate = checked(reference, args, kernel)
    assert {output.verdict for output in certificate.outputs} == {"pass"}
    assert certificate.function.probes.failure.name == "equal terms"
    right = functools.partial(kernel, kind=torch.float32)
    assert "equal terms" in probes_of(reference, args, right).passed


def test_a_short_row_stays_ragged_so_that_padding_shows():
    def reference(x):
        return (x.float() / x.float().square().mean(-1, keepdim=True).sqrt()).to(x.dtype)

    def kernel(x):
        return reference(F.pad(x, (0, -x.shape[-1] % 8)))[:, : x.shape[-1]]

    certificate = checked(reference, (twins.drawing(torch.bfloat16)(4, 4095),), kernel)
    assert certificate.function.probes.failure.name == "short rows"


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


def attention(q, k, v):
    return (q @ k.mT / 8).softmax(-1) @ v


@pytest.mark.parametrize("kind", ["normal", "uniform"])
@pytest.mark.parametrize(
    ("reference", "kernel", "copies"),
    [
        (lambda a, b: a @ b.T, lambda a, b: a @ a.T, lambda x: (x, x)),
        (lambda a, b: a @ b, lambda a, b: b.T @ b, lambda x: (x, x.T)),
        (lambda a, b: a * b + a, lambda a, b: a * b + b, lambda x: (x, x.clone())),
        (lambda x, w, b: x * w + b, lambda x, w, b: x * b + w, lambda x: (x, x[0], x[0])),
        (attention, lambda q, k, v: attention(k, q, v), lambda x: (x[None],) * 3),
        (attention, lambda q, k, v: attention(q, v, k), lambda x: (x.view(2, 8, 64),) * 3),
    ],
    ids=["unread", "transposed", "equal", "vectors", "queries for keys", "keys for values"],
)
def test_equal_arguments_do_not_hide_one_that_is_taken_for_another(reference, kernel, copies, kind):
    found = checked(reference, copies(draw(16, 64, kind=kind)), kernel)
    assert (found.verdict, found.function.probes.failure.name) == ("fail", "unequal arguments")


@pytest.mark.parametrize("shape", [(), (1,)])
def test_two_scales_may_be_equal(shape):
    def scaled(x, a, b):
        return x * a + b

    args = draw(8, 8), torch.full(shape, 0.05), torch.full(shape, 0.05)
    assert checked(scaled, args, scaled).verdict == "pass"


def test_equal_arguments_differ_in_their_sums_too():
    x = draw(16, 64)
    found = checked(lambda a, b: a.sum(0) + 2 * b.sum(0), (x, x), lambda a, b: 3 * a.sum(0))
    assert found.function.probes.failure.name == "unequal arguments"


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
        (lambda x: x.relu().cumsum(1), lambda x: x.cumsum(1), [draw(8, 64).abs()], "varied values"),
        (lambda x, w: x * w.relu(), torch.mul, [draw(8, 64), draw(64).abs()], "untaken branches"),
        (lambda x, w: x * w.abs(), torch.mul, [draw(8, 64), draw(64).abs()], "untaken branches"),
        (lambda x: x.clamp(max=30), torch.clone, [draw(8, 64)], "untaken branches"),
        (F.softplus, lambda x: x.exp().log1p(), [draw(8, 64)], "untaken branches"),
        (torch.tanh, lambda x: (2 * x).expm1() / ((2 * x).exp() + 1), [draw(8, 64)], "huge values"),
        (torch.add, lambda x, _: x * 1, [draw(8, 64), torch.zeros(8, 64)], "varied values"),
    ],
)
def test_an_input_that_never_takes_a_branch(reference, kernel, args, probe):
    assert checked(reference, args, kernel).function.probes.failure.name == probe


UNIT, LABELS, WEIGHT = draw(16, 64, kind="uniform"), draw(64).sign(), draw(64, 24) / 64


@pytest.mark.parametrize(
    ("reference", "kernel"),
    [
        (F.hardtanh, torch.clone),
        (F.hardtanh, lambda x: x.clamp(max=1)),
        (F.hardsigmoid, lambda x: x / 6 + 0.5),
        (F.hardswish, lambda x: x * (x + 3) / 6),
        (F.softplus, lambda x: (1 + x.exp()).log()),
        (lambda x: F.smooth_l1_loss(*x.chunk(2)), lambda x: F.mse_loss(*x.chunk(2)) / 2),
        (lambda x: (1 - x * LABELS).relu().mean(), lambda x: (1 - x * LABELS).mean()),
        (lambda x: F.hardtanh(x @ WEIGHT), lambda x: x @ WEIGHT),
        (lambda x: (x @ WEIGHT.abs()).relu(), lambda x: x @ WEIGHT.abs()),
        (lambda x: x.clamp(-448, 448), torch.clone),
        (lambda x: x.clamp(-1000, 1000), torch.clone),
        (lambda x: x.clamp(-65504, 65504).half(), lambda x: x.half()),
        (lambda x: x.clamp(-1, 1) * x.flip(0), lambda x: x * x.flip(0)),
        (lambda x: x.cumsum(1).clamp(-100, 100), lambda x: x.cumsum(1)),
    ],
)
def test_a_branch_is_reached_from_inputs_between_zero_and_one(reference, kernel):
    found = checked(reference, (UNIT,), kernel, fixed=["shape", "strides"])
    assert (found.verdict, found.function.probes.failure.name) == ("fail", "untaken branches")


@pytest.mark.parametrize(
    "mean",
    [lambda d: d.flatten()[:-1].square().mean(), lambda d: d.bfloat16().float().square().mean()],
    ids=["a lost term", "terms in 16 bits"],
)
def test_a_few_terms_show_what_a_long_mean_hides(mean):
    args, fixed = draw(2, 8, 16384, kind="uniform").unbind(), ["shape", "strides"]
    found = checked(F.mse_loss, args, lambda a, b: mean(a - b), fixed=fixed)
    assert (found.outputs[0].verdict, found.function.probes.failure.name) == ("pass", "a few terms")
    right = probes_of(F.mse_loss, args, lambda a, b: (a - b).square().mean(1).mean(), fixed=fixed)
    assert "a few terms" in right.passed


@pytest.mark.parametrize(
    "formula",
    [lambda a, b: a.abs() @ b.abs(), lambda a, b: (a - b).relu().sum()],
    ids=["a dot product", "a relu"],
)
def test_a_few_terms_show_a_lost_tail(formula):
    (a, b), fixed = draw(2, 1 << 17), ["shape", "strides"]
    a[-4:], b[-4:] = torch.tensor([0.2, 0.2, 0.2, 0.1]), 0.15  # The very last is below the kink.
    found = checked(formula, (a, b), lambda a, b: formula(a[:-4], b[:-4]), fixed=fixed)
    assert (found.outputs[0].verdict, found.function.probes.failure.name) == ("pass", "a few terms")
    right = probes_of(formula, (a, b), lambda a, b: formula(a.flip(0), b.flip(0)), fixed=fixed)
    assert "a few terms" in right.passed


@pytest.mark.parametrize("library", [torch, np])
def test_an_argument_that_is_overwritten_does_not_hold_the_answer(library):
    def reference(x, out):
        library.exp(x, out=out)

    x = library.asarray(draw(8, 64))
    found = checked(reference, (x, library.exp(x)), lambda x, out: None)
    assert found.verdict == "fail" and "is NaN" in found.reason
    assert "large values" in probes_of(reference, (x, library.exp(x)), reference).passed


def test_one_number_that_holds_the_answer_does_not_hide_that_it_is_never_written():
    x = draw(8, 64)
    found = checked(lambda x, out: out.copy_(x.sum()), (x, x.sum()), lambda x, out: out)
    assert (found.outputs[0].verdict, found.verdict) == ("pass", "fail")


def test_a_miscount_is_no_size_that_is_built_in():
    def kernel(x, w):
        assert x.shape[-1] <= 256
        return twins.blocked_rms_norm(x, w, less=1)

    args = draw(8, 256).bfloat16(), draw(256).bfloat16()
    assert checked(twins.rms_norm, args, kernel).verdict == "fail"


def test_likely_labels_show_that_smoothing_is_ignored():
    args = draw(256, 1000).bfloat16(), torch.arange(256) * 3
    found = checked(lambda z, y: F.cross_entropy(z, y, label_smoothing=0.1), args, F.cross_entropy)
    assert (found.outputs[0].verdict, found.function.probes.failure.name) == (
        "pass",
        "likely labels",
    )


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
@pytest.mark.usefixtures("_in_this_process")
def test_a_shrunk_probe_is_replayed_by_the_command(kernel):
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
