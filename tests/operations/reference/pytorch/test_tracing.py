"""What a reference may do, and that tracing it leaves everything of the user's as it was."""

import contextlib
import copy
import itertools
import random
import threading
import time

import numpy as np
import pytest

import verify
from benchmarks.own_results import objection
from tests.support.references import verdict

torch = pytest.importorskip("torch")
F, nn = torch.nn.functional, torch.nn


def recurrence(gates, x):
    state, out = torch.zeros_like(x[0]), torch.empty_like(x)
    for step in range(len(x)):
        state = gates[step] * state + x[step]
        out[step] = state
    return out


def test_a_loop_with_its_gradients():
    assert objection(recurrence, (torch.rand(40, 4), torch.randn(40, 4)), backward=True) is None


def test_the_work_of_a_loop_is_in_proportion_to_its_steps():
    def twice(gates, x):
        return recurrence(gates, x) + torch.stack([x[n] * x[n] for n in range(len(x))])

    def work(steps):
        problem = verify.Reference(
            twice, (torch.rand(steps, 4), torch.randn(steps, 4)), backward=True
        )
        nodes = problem._case.problem.trace.graph.nodes
        return sum(node.size for node in nodes if node.primitive != "view")

    assert 7 < work(256) / work(32) < 9


@pytest.mark.long
def test_a_loop_of_4096_steps_with_its_gradient():
    def running(x):
        return torch.stack(list(itertools.accumulate(x)))

    problem = verify.Reference(running, (torch.randn(4096, 2),), backward=True)
    assert verdict(problem, lambda x: x.cumsum(0)) == "pass"


def test_sequences_of_several_lengths():
    def packed(x, cu_seqlens):
        bounds = itertools.pairwise(cu_seqlens.tolist())
        first = x[: cu_seqlens[1]].mean(0) * cu_seqlens.diff().max().item()
        return torch.cat([x[start:end].softmax(0) for start, end in bounds]), first

    args = torch.randn(12, 4), torch.tensor([0, 3, 3, 8, 12], dtype=torch.int32)
    assert objection(packed, args, backward=True) is None
    assert (
        verdict(verify.Reference(packed, args), packed(args[0], args[1][[0, 1, 4]].clone()))
        == "fail"
    )


def test_masks_indices_and_updates_through_views():
    def edited(x, is_kept, rows):
        y = x.clone()
        corner = y[1:, ::2].T
        corner.mul_(2).add_(x[0, :3, None])
        y[~is_kept] = 0.5
        y[rows] += x[:2].tanh()
        y.diagonal().masked_fill_(is_kept[0, :4], -1.0)
        return y, corner, x[is_kept]

    args = torch.randn(4, 6), torch.rand(4, 6) < 0.7, torch.tensor([3, 1])
    assert objection(edited, args, backward=True) is None


def test_an_argument_that_is_updated_is_an_output():
    def step(weight, gradient):
        weight.sub_(gradient, alpha=0.1)
        torch.mul(gradient, 2, out=gradient[:])

    problem = verify.Reference(step, (weight := torch.randn(9), gradient := torch.randn(9)))
    assert verdict(problem, (weight - 0.1 * gradient, 2 * gradient)) == "pass"
    assert verdict(problem, (weight, 2 * gradient)) == "fail"


def test_keywords_and_trees():
    def function(parts, *, scale, shift=None):
        return {
            "sum": parts[0] * scale + parts[1]["b"],
            "rest": [shift.exp(), None, shift.argmax()],
        }

    args, kwargs = ([torch.randn(5), {"b": torch.randn(5)}],), {"scale": 3, "shift": torch.randn(4)}
    certificate = verify.check(verify.Reference(function, args, kwargs, backward=True), function)
    assert certificate.verdict == "pass"
    assert [y.name for y in certificate.outputs] == [
        *("output['rest'][0]", "output['rest'][2]", "output['sum']"),
        *("gradient of parts[0]", "gradient of parts[1]['b']", "gradient of shift"),
    ]


LAYOUTS = {
    "transposed": lambda x: x[:6, :4].T,
    "sliced": lambda x: x[1:9:2, 3:9],
    "expanded": lambda x: x[0, :6].expand(4, 6),
    "overlapping": lambda x: x[0, :9].unfold(0, 6, 1),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_strides(layout):
    x, seen = LAYOUTS[layout](torch.randn(10, 10)), []

    def function(x):
        seen.append(x.stride())
        return x.cumsum(1).reshape(-1) * x.T.flatten()

    assert objection(function, (x,), backward=True) is None
    assert set(seen) == {x.stride()}


def test_floats_from_a_closure_are_taken_as_they_were():
    table = torch.randn(6, 4)
    problem = verify.Reference(lambda x: x @ table[2:], (x := torch.randn(3, 4),))
    right = x @ table[2:]
    table += 1
    assert verdict(problem, right) == "pass"
    assert verdict(problem, x @ table[2:]) == "fail"


def test_a_branch_on_data_holds_unless_rounding_could_turn_it():
    def branch(x):
        return x * 2 if (x * 0.1).sum() > 0 else x * 3

    clear, tied = torch.tensor([1.0, 2.0]), torch.tensor([0.3, -0.30000002])
    assert verdict(verify.Reference(branch, (clear,)), clear * 3) == "fail"
    assert verdict(verify.Reference(branch, (clear,)), clear * 2) == "pass"
    assert verdict(verify.Reference(branch, (tied,)), tied * 2) in ("suspect", "undecided")


def test_a_custom_backward_is_the_specification():
    class Through(torch.autograd.Function):
        forward = staticmethod(lambda _, x: x.sign())
        backward = staticmethod(lambda _, gradient: gradient / 3)

    problem = verify.Reference(Through.apply, (torch.randn(9),), backward=True)
    assert verdict(problem, Through.apply) == "pass"
    assert verdict(problem, torch.sign) == "fail"


class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.norm, self.calls = nn.Linear(6, 6), nn.BatchNorm1d(6), 0

    def forward(self, x):
        self.calls += 1
        self.table = torch.ones(6)
        return self.linear(self.norm(x.relu_())) * self.table


def state_of(module, x):
    tensors = [x, x.grad, *module.state_dict().values(), module.linear.weight.grad]
    return (
        [own.tolist() for own in tensors],
        module.linear.bias.grad,
        sorted(vars(module)),
        module.calls,
    )


@pytest.mark.parametrize("is_closure", [False, True], ids=["module", "closure"])
def test_the_users_tensors_gradients_and_buffers_are_left_alone(is_closure):
    module, x = Counting(), torch.randn(8, 6, requires_grad=True)
    x.grad, module.linear.weight.grad = torch.ones(8, 6), torch.ones(6, 6)
    before = state_of(module, x)

    def closure(x):
        module.linear(module.norm(x)).square().sum().backward()
        return module.linear(x)

    verify.Reference(closure if is_closure else module, (x,), backward=True)
    assert state_of(module, x) == before


def test_a_modules_parameters_have_gradients():
    module, x = nn.Sequential(nn.Linear(6, 8), nn.SiLU(), nn.RMSNorm(8)), torch.randn(5, 6)
    certificate = verify.check(verify.Reference(module, (x,), backward=True), module, budget=1)
    assert certificate.verdict == "pass"
    assert [y.name for y in certificate.outputs[1:]] == [
        f"gradient of {name}" for name, _ in module.named_parameters()
    ]
    assert all(own.grad is None for own in module.parameters())


@pytest.mark.parametrize("way", ["closure", "method"])
def test_parameters_that_a_function_captures_have_gradients(way):
    layer, x = nn.Linear(6, 4), torch.randn(5, 6)
    problem = verify.Reference(
        layer.forward if way == "method" else lambda x: layer(x), (x,), backward=True
    )

    def halved(x):
        return F.linear(x, (layer.weight + layer.weight.detach()) / 2, layer.bias)

    assert verdict(problem, lambda x: x @ layer.weight.T + layer.bias) == "pass"
    wrong = [y.name for y in verify.check(problem, halved, budget=1).outputs if y.verdict != "pass"]
    assert wrong == [f"gradient of captured {'self' if way == 'method' else 'layer'}.weight"]
    assert layer.weight.grad is None
    with pytest.raises(Exception, match="let the kernel use that same tensor"):
        verdict(problem, copy.deepcopy(layer).forward)


def test_parameters_under_other_names_are_matched_by_value():
    class Norm(nn.Module):
        def __init__(self):
            super().__init__()
            self.beta, self.gamma = nn.Parameter(torch.zeros(16)), nn.Parameter(torch.ones(16))

        def forward(self, x):
            return F.layer_norm(x, (16,), self.gamma, self.beta)

    problem = verify.Reference(nn.LayerNorm(16), (torch.randn(8, 16),), backward=True)
    assert verdict(problem, Norm()) == "pass"


def settings():
    backends = torch.backends
    return (
        *(torch.get_rng_state().tolist(), random.getstate(), np.random.get_state()[1].tolist()),
        *(torch.get_float32_matmul_precision(), backends.cudnn.enabled, backends.mkldnn.enabled),
        backends.cuda.matmul.allow_bf16_reduced_precision_reduction,
        *(backends.cuda.flash_sdp_enabled(), torch.is_grad_enabled()),
        *(torch.is_autocast_cache_enabled(), torch._C._len_torch_dispatch_stack()),
    )


@pytest.mark.parametrize("ending", [None, KeyError, verify.InputError])
def test_generators_and_flags_are_left_alone(ending):
    def function(x):
        torch.manual_seed(5)
        assert torch.get_float32_matmul_precision() == "highest"
        return x @ x if ending is None else {}[0] if ending is KeyError else x.numpy()

    x, old = torch.randn(4, 4), torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("medium")
    try:
        before = settings()
        with pytest.raises(ending) if ending else contextlib.nullcontext():
            verify.Reference(function, (x,), backward=True)
        assert settings() == before
    finally:
        torch.set_float32_matmul_precision(old)


def block(x, w):
    return F.layer_norm(F.linear(x, w), (8,)).softmax(-1)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_gradients_are_judged_where_the_caller_has_turned_them_off(mode):
    with mode():
        problem = verify.Reference(block, (torch.randn(5, 6), torch.randn(8, 6)), backward=True)
        assert verdict(problem, block) == "pass"
        assert verdict(problem, lambda x, w: block(x, w + (w - w.detach()) / 100)) == "fail"


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_a_reference_may_turn_gradients_off_itself(mode):
    assert objection(mode()(block), (torch.randn(5, 6), torch.randn(8, 6))) is None


def test_autocast_declares_its_types():
    x, w = torch.randn(16, 32), torch.randn(8, 32, requires_grad=True)
    with torch.autocast("cpu", torch.bfloat16):
        narrow = F.linear(x, w)  # This leaves a cast of w in PyTorch's cache.
        problem = verify.Reference(F.linear, (x, w))
        assert verdict(verify.Reference(F.linear, (x, w), backward=True), F.linear) == "pass"
    assert verdict(problem, narrow) == "pass"
    assert verdict(verify.Reference(F.linear, (x, w)), narrow.float()) == "fail"


def test_an_expert_that_gets_no_token():
    def routed(x, w, ids):
        y = torch.zeros(len(x), w.shape[-1])
        for expert in range(len(w)):
            (tokens,) = torch.where(ids == expert)
            y = y.index_add(0, tokens, x[tokens] @ w[expert])
        return y

    args = torch.randn(8, 32), torch.randn(5, 32, 24), torch.tensor([0, 1] * 4)
    problem = verify.Reference(routed, args, backward=True)
    assert verdict(problem, routed) == "pass"


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_an_empty_batch_has_gradients_of_zero(dtype):
    def scaled(x, w):
        return x * w

    problem = verify.Reference(
        scaled, (torch.ones(0, 3).to(dtype), torch.ones(3).to(dtype)), backward=True
    )
    found = verify.check(problem, scaled)
    assert (found.verdict, [own.name for own in found.outputs]) == ("pass", ["gradient of w"])


def test_a_kernel_never_runs_under_the_settings_of_another_threads_trace():
    x, seen, is_tracing = torch.ones(3), [], threading.Event()

    def slow(x):
        is_tracing.set()
        time.sleep(0.2)
        return x + 1

    def kernel(x):
        seen.append(torch.backends.cuda.flash_sdp_enabled())
        return x + 1

    problem = verify.Reference(lambda x: x + 1, (x,))
    (other := threading.Thread(target=verify.Reference, args=(slow, (x,)))).start()
    is_tracing.wait()
    verify.assert_accurate(problem, kernel, probes=False)
    other.join()
    assert seen == [True, True]


def test_flags_that_a_reference_sets_or_inherits_are_left_as_they_were():
    def reference(x):
        torch.backends.cuda.enable_math_sdp(False)
        return x + 1

    before, torch.backends.fp32_precision = torch.backends.fp32_precision, "tf32"
    try:
        verify.Reference(reference, (torch.ones(3),))
    finally:
        torch.backends.fp32_precision = before
    assert torch.backends.cuda.math_sdp_enabled()
    assert torch.backends.cuda.matmul.fp32_precision != "tf32"


def test_a_closure_that_changes_between_checks_is_not_remembered():
    x, weight, scale = torch.arange(8.0), torch.ones(8), [2.0]

    def reference(x):
        return x * weight * scale[0]

    for _ in range(3):
        old = reference(x)
        verify.assert_accurate(verify.Reference(reference, (x,)), old)
        weight += 1
        scale[0] += 1
        assert verify.check(verify.Reference(reference, (x,)), old).verdict == "fail"
