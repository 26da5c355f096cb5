"""The second limit of a reference: what right algorithms may lose, and no more."""

import pytest

import verify
from tests.support.references import checked, mlp, mlp_arguments, normal, verdict

torch = pytest.importorskip("torch")
F = torch.nn.functional


@pytest.mark.parametrize(
    ("dtype", "factor"),
    [(torch.float64, 1e-13), (torch.float32, 2e-5), (torch.float16, 1e-2), (torch.bfloat16, 8e-2)],
)
def test_the_second_limit_is_a_few_dozen_roundings(dtype, factor):
    args = mlp_arguments(dtype)
    problem, y = verify.Reference(mlp, args), mlp(*args)
    certificate = checked(problem, y)
    assert (certificate.verdict, certificate.truth) == ("pass", "proved")
    assert certificate.outputs[0].audit.proved_bits > 200
    assert verdict(problem, y * (1 + factor)) in ("fail", "suspect")
    y[5, 7] += 4 * factor
    assert verdict(problem, y) in ("fail", "suspect")


def test_a_float64_reference_declares_nothing_for_narrower_inputs():
    a, b = normal(8, 300), normal(300, 9)
    problem = verify.Reference(lambda a, b: a.double() @ b.double(), (a, b))
    assert verdict(problem, a @ b) == "pass"
    assert verdict(problem, (a @ b).half()) != "pass"


@pytest.mark.parametrize(
    "wrong", [torch.zeros_like, torch.neg, lambda y: y.roll(1), lambda y: y * torch.nan]
)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_plainly_wrong_result_never_passes(dtype, wrong):
    args = mlp_arguments(dtype)
    assert verdict(verify.Reference(mlp, args), wrong(mlp(*args))) in ("fail", "suspect")


@pytest.mark.parametrize("reference", [lambda x: x.cumsum(0), torch.sum, lambda x: x @ x.sign()])
def test_a_serial_sum_of_equal_terms_may_drift_unless_it_is_exact(reference):
    def serial(x):
        sums = torch.from_numpy(x.numpy().cumsum())
        return sums if reference(x).ndim else sums[-1]

    tenths, ones = torch.full((4096,), 0.1), torch.ones(4096)
    assert verdict(verify.Reference(reference, (tenths,)), serial(tenths)) == "pass"
    assert verdict(verify.Reference(reference, (ones,)), serial(ones) * (1 + 5e-5)) != "pass"


@pytest.mark.parametrize(("offset", "expected"), [(100, "pass"), (-900, "pass"), (1e5, "fail")])
def test_a_softmax_may_round_its_shift_unless_that_is_huge(offset, expected):
    x, c = normal(32, 200) + offset, 1.4426950408889634
    problem = verify.Reference(lambda x: x.softmax(1), (x,))
    folded = torch.exp2(x * c - x.amax(1, keepdim=True) * c)
    for y in (folded / folded.sum(1, keepdim=True), (x - x.logsumexp(1, keepdim=True)).exp()):
        assert verdict(problem, y) == expected
    assert verdict(problem, x.softmax(1) * 1.001) != "pass"


@pytest.mark.parametrize(
    ("reference", "kernel"),
    [
        (torch.log1p, lambda x: (1 + x).log()),
        (torch.expm1, lambda x: x.exp() - 1),
        (torch.tanh, lambda x: 2 * (2 * x).sigmoid() - 1),
    ],
)
def test_a_formula_that_cancels_is_named_and_passes_once_it_is_the_reference(reference, kernel):
    x = normal(2000) / 5
    (output,) = checked(verify.Reference(reference, (x,)), kernel).outputs
    assert output.verdict == "fail" and "cancels near zero" in output.diagnosis.causes[0]
    assert verdict(verify.Reference(kernel, (x,)), kernel) == "pass"


def test_a_loop_s_large_elements_do_not_excuse_its_others():
    def masked_scan(x):
        sums = [x[0]]
        for row in x[1:]:
            sums.append(0.9 * sums[-1] + row)
        return torch.stack(sums).masked_fill(torch.ones(20, 20).triu(1).bool(), -1e30)

    problem, y = verify.Reference(masked_scan, (x := normal(20, 20),)), masked_scan(x)
    assert verdict(problem, y) == "pass"
    y[10, 3] += 1e-4
    assert verdict(problem, y) != "pass"


def test_an_elementwise_loop_over_16_bit_data_is_held_to_float32():
    def descend(weights, gradients):
        for gradient in gradients:
            weights = 0.9999 * weights - 1e-4 * gradient.float()
        return weights

    args = normal(300), normal(16, 300, dtype=torch.bfloat16)
    problem = verify.Reference(descend, args)
    assert verdict(problem, descend) == "pass"
    assert verdict(problem, args[0]) == "fail"


def test_a_wrong_factor_does_not_hide_in_fp8_s_noise():
    def product(a, b):
        return a.to(torch.float8_e4m3fn).float() @ b.to(torch.float8_e4m3fn).float()

    args = normal(32, 256), normal(256, 32)
    problem, y = verify.Reference(product, args), product(*args)
    assert [verdict(problem, y * factor) for factor in (1, 1.05)] == ["pass", "suspect"]


def test_a_scan_may_be_a_difference_of_running_sums():
    x = normal(8, 300)
    problem = verify.Reference(lambda x: x.flip(1).cumsum(1).flip(1), (x,))
    assert verdict(problem, x.sum(1, keepdim=True) - x.cumsum(1) + x) == "pass"


def test_a_plain_sum_of_16_bit_outer_products_is_held_to_float32():
    def updated(weights, x, g):
        return weights - 1e-4 * (x.float()[:, :, None] * g.float()[:, None]).sum(0)

    args = normal(10, 12), *(normal(8, n, dtype=torch.bfloat16) for n in (10, 12))
    problem = verify.Reference(updated, args)
    assert [verdict(problem, y) for y in (updated(*args), args[0])] == ["pass", "fail"]


@pytest.mark.parametrize("function", [lambda x: x.softmax(-1), torch.sigmoid, torch.tanh])
def test_a_gradient_may_read_the_stored_output(function):
    x = normal(16, 100, dtype=torch.bfloat16)
    problem = verify.Reference(lambda x: function(x.float()).to(x.dtype), (x,), backward=True)
    assert verdict(problem, function) == "pass"
    assert verdict(problem, lambda x: function(x + (x - x.detach()) / 16)) != "pass"


@pytest.mark.parametrize(
    ("reference", "kernel"),
    [
        (F.softplus, lambda x: (1 + x.exp()).log()),
        (F.logsigmoid, lambda x: x.clamp(max=0) - (1 + (-x.abs()).exp()).log()),
        (F.elu, lambda x: torch.where(x > 0, x, x.exp() - 1)),
    ],
)
def test_an_activation_may_go_by_its_definition(reference, kernel):
    problem = verify.Reference(reference, (x := 4 * normal(2000),))
    assert [verdict(problem, y) for y in (kernel(x), kernel(x) + 1e-5)] == ["pass", "fail"]
    assert verdict(verify.Reference(reference, (x,), backward=True), reference) == "pass"


def test_a_kernel_may_take_a_rounded_constant_from_one():
    def moment(v, g, beta=0.999):
        return beta * v + (1 - beta) * g * g

    args = normal(500).square() / 1000, normal(500, seed=1)
    problem = verify.Reference(moment, args)
    assert verdict(problem, moment(*args, torch.tensor(0.999))) == "pass"
    assert verdict(problem, moment(*args, 0.998999)) != "pass"


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_a_gradient_from_the_stored_output_of_a_softmax_that_is_written_out(dtype):
    def reference(x):
        weights = (x.float() - x.float().amax(-1, keepdim=True).detach()).exp()
        return (weights / weights.sum(-1, keepdim=True)).to(x.dtype)

    x = 4 * torch.randn(8, 1000, generator=torch.Generator().manual_seed(0))
    problem = verify.Reference(reference, (x.to(dtype),), backward=True)
    assert verify.check(problem, lambda x: x.softmax(-1), probes=False, budget=1).verdict == "pass"


def nearest_and_truncated(wide, dtype):
    near = wide.to(dtype)
    inward = (near.view(torch.int16) - 1).view(dtype)
    return near, torch.where(near.abs() > wide.abs(), inward, near)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_a_store_that_truncates_shows_behind_an_inner_rounding(dtype):
    def reference(a, b):
        return a.float().sigmoid().to(dtype) * b

    a, b = torch.randn(2, 64, 256, generator=torch.Generator().manual_seed(0)).to(dtype)
    problem, wide = verify.Reference(reference, (a, b)), a.float().sigmoid() * b
    near, cut = nearest_and_truncated(wide, dtype)
    assert [verify.check(problem, y, budget=1).verdict for y in (near, cut)] == ["pass", "suspect"]


@pytest.mark.parametrize("most", [0.001, 0.0025, 0.0038, 0.0104])
@pytest.mark.parametrize("width", [1, 4096])
def test_a_factor_that_rounds_down_is_no_truncation(most, width):
    def reference(x, w):
        return x * (1 + w)

    x = torch.randn(1, 4096, generator=torch.Generator().manual_seed(0)).bfloat16()
    w = torch.linspace(most, 0, width).bfloat16()
    assert verdict(verify.Reference(reference, (x, w)), reference(x, w)) == "pass"


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_a_store_that_truncates_shows_even_where_a_kernel_could_be_noisier(dtype):
    def wide(x, w, v):
        return (x.float() @ w.float()).relu().square() @ v.float()

    args = tuple(x[:, :16] if x.shape[0] == 96 else x for x in mlp_arguments(dtype))
    problem = verify.Reference(lambda *args: wide(*args).to(dtype), args)
    near, cut = nearest_and_truncated(wide(*args), dtype)
    assert verdict(problem, cut) == "suspect"
    assert verdict(problem, near) == "pass"
