"""What a reference's verdict rests on: outputs, kinks, masks, wide balls and the second limit."""

import json

import pytest

import verify

torch = pytest.importorskip("torch")
F = torch.nn.functional


def normal(*shape, seed=0, dtype=torch.float32):
    generator = torch.Generator().manual_seed(seed + sum(shape))
    return torch.randn(*shape, generator=generator, dtype=torch.float64).to(dtype)


def checked(problem, kernel):
    return verify.check(problem, kernel, backend="cpu", budget=1, probes=False)


def verdict(problem, kernel):
    return checked(problem, kernel).verdict


def mlp(x, w, v):
    return F.layer_norm(x + F.gelu(x @ w) @ v, x.shape[-1:])


def mlp_arguments(dtype):
    return (
        normal(12, 32, dtype=dtype),
        normal(32, 96, dtype=dtype) / 6,
        normal(96, 32, dtype=dtype) / 9,
    )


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


def test_a_float64_result_has_a_truth_of_two_words():
    x = normal(500, dtype=torch.float64)
    output = checked(verify.Reference(lambda x: x * 3, (x,)), x * 3).outputs[0]
    low, high = output.max_ulp
    assert 0.49 < low <= high < 0.5001 and output.correctly_rounded == 1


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


def test_either_side_of_a_kink_passes_but_only_there():
    def reference(x):
        return ((x + 1e-9) - 1).relu()

    x = torch.tensor([1.0, -2.0, *[3.0] * 28])
    problem, y = verify.Reference(reference, (x,), backward=torch.ones(30)), reference(x)
    for slopes, expected in (([0, 0], "pass"), ([1, 0], "pass"), ([1, 1], "fail")):
        assert verdict(problem, (y, torch.tensor([*slopes, *[1.0] * 28]))) == expected


def test_integers_must_be_equal_unless_rounding_could_turn_them():
    def reference(x):
        return (x * 0.1 + 1).argmax(-1)

    x = torch.tensor([[0.0, 1e-8, -1], *[[0.0, 1, 2]] * 63])
    problem = verify.Reference(reference, (x,))
    for first, rest, expected in ((0, 2, "pass"), (1, 2, "pass"), (1, 1, "fail")):
        assert verdict(problem, torch.tensor([first, *[2] * 62, rest])) == expected


def test_a_masked_element_must_be_exactly_zero():
    def reference(x):
        return x.masked_fill(torch.ones(8, 8).triu(1).bool(), -torch.inf).softmax(-1)

    problem, y = verify.Reference(reference, (x := normal(8, 8),)), reference(x)
    assert verdict(problem, y) == "pass"
    y[2, 5] = 1e-30
    assert verdict(problem, y) == "fail"


def test_an_argument_changed_in_place_is_an_output_and_any_other_is_a_fail():
    def reference(x, residual):
        return residual.add_(x).tanh()

    problem = verify.Reference(reference, (normal(50), normal(50, seed=1)))
    assert [y.name for y in checked(problem, reference).outputs] == ["output", "residual"]
    assert verdict(problem, reference) == "pass"
    assert verdict(problem, lambda x, residual: (residual + x).tanh()) == "fail"
    assert verdict(problem, lambda x, residual: (reference(x, residual), x.zero_())[0]) == "fail"


def test_gradients_can_be_given_with_the_result():
    a, b = normal(5, 40), normal(40, 6)
    problem = verify.Reference(torch.mm, (a, b), backward=True)
    (g,) = problem.cotangents
    assert verdict(problem, (a @ b, g @ b.T, a.T @ g)) == "pass"
    outputs = checked(problem, (a @ b, g @ b.T, a.T @ -g)).outputs
    assert [y.verdict for y in outputs] == ["pass", "pass", "fail"]


def rotations(x, w):
    for _ in range(150):
        x = x @ w
    return x


def test_a_truth_too_wide_for_two_words_is_called_an_estimate():
    args = normal(4, 16), torch.linalg.qr(normal(16, 16)).Q
    problem, y = verify.Reference(rotations, args), rotations(*args)
    certificate = checked(problem, y)
    assert (certificate.verdict, certificate.truth) == ("pass", "estimated")
    assert certificate.outputs[0].error_over_allowance == (0, 0)
    assert verdict(problem, y * 1.001) == verdict(problem, 0 * y) == "suspect"
    assert verdict(problem, y * torch.nan) == "fail"
    with pytest.raises(AssertionError, match=r"^SUSPECT.*estimated"):
        verify.assert_accurate(problem, y * 1.001, backend="cpu")


def test_a_wide_ball_at_a_tie_is_not_replaced_by_an_estimate():
    certificate = checked(verify.Reference(lambda x: x // 0.1, (x := torch.arange(9.0),)), x // 0.1)
    assert (certificate.verdict, certificate.truth) == ("pass", "proved")


@pytest.mark.parametrize("steps", [60, 150])
def test_a_chaotic_reference_never_passes(steps):
    def logistic(x):
        for _ in range(steps):
            x = 4 * x * (1 - x)
        return x

    x = normal(200).sigmoid()
    for y in (logistic(x), x):
        assert verdict(verify.Reference(logistic, (x,)), y) == "undecided"


def test_the_same_input_gets_the_same_certificate():
    args = mlp_arguments(torch.bfloat16)
    first, second = (
        json.loads(checked(verify.Reference(mlp, args, backward=True), mlp).to_json())["outputs"]
        for _ in range(2)
    )
    assert first == second


def test_your_own_limits_stand_in_place_of_ours():
    x = normal(300)
    for limit, expected in (("1e-2", "pass"), ("1e-4", "fail")):
        problem = verify.Reference(torch.exp, (x,), accept={"relative": limit})
        assert verdict(problem, x.exp() * 1.001) == expected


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


@pytest.mark.parametrize("largest", [True, False])
@pytest.mark.parametrize("axis", [0, 1])
def test_an_index_at_a_tie_must_be_a_rival_and_given_once(axis, largest):
    def top(x):
        return x.topk(3, axis, largest).indices

    def laid(rows):
        return torch.tensor(rows).movedim(1, axis)

    x = laid([[0.0, 5, -1, 5, 7, 5], *[[1.0, 2, 3, 4, 5, 6]] * 20]) * (1 if largest else -1)
    problem = verify.Reference(top, (x,))
    for first in ([4, 1, 3], [4, 5, 1], [4, 3, 5]):
        assert verdict(problem, laid([first, *[[5, 4, 3]] * 20])) == "pass"
    for first in ([4, 1, 2], [4, 3, 3], [4, 4, 1], [4, 1, -1], [4, 1, 6], [1, 4, 3]):
        assert verdict(problem, laid([first, *[[5, 4, 3]] * 20])) in ("fail", "suspect"), first


def test_a_mask_made_from_tied_indices_is_not_passed_unseen():
    def chosen(x):
        return F.one_hot(x.topk(1).indices[:, 0], 4)

    x = torch.tensor([[1.0, 0, 1, -1], *[[0.0, 1, 2, 3]] * 99])
    problem, y = verify.Reference(chosen, (x,)), chosen(x)
    assert verdict(problem, y) == "pass"
    y[0] = torch.tensor([0, 0, 0, 1])
    assert verdict(problem, y) != "pass"


def test_a_wrong_factor_does_not_hide_among_ties():
    def largest(x, w):
        return (x @ w.T).amax(-1)

    args = [normal(n, 64, dtype=torch.bfloat16).requires_grad_() for n in (256, 32)]
    problem, y = verify.Reference(largest, args, backward=True), largest(*args)
    dx, dw = torch.autograd.grad(y, args, problem.cotangents)
    assert verdict(problem, (y, dx, dw)) == "pass"
    assert verdict(problem, lambda x, w: largest(x.float(), w.float()).bfloat16()) == "pass"
    assert verdict(problem, (y, dx, dw * 1.1)) != "pass"


def test_a_cast_to_the_wrong_fp8_fails():
    def quantised(x, kind=torch.float8_e4m3fn):
        return (x * 16).to(kind).float() / 16

    problem = verify.Reference(quantised, (x := normal(500),))
    assert verdict(problem, quantised(x)) == "pass"
    assert verdict(problem, quantised(x, torch.float8_e5m2)) == "fail"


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


def test_a_truth_that_underflows_on_the_way_blames_no_result():
    x = torch.tensor([3e-170, 4e-170], dtype=torch.float64)
    problem = verify.Reference(lambda x: x.square().sum().sqrt(), (x,))
    assert verdict(problem, x.new_tensor(5e-170)) in ("pass", "undecided")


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


def test_a_function_must_return_the_declared_type():
    def widened(x):
        return x.float().exp()

    x = normal(50, dtype=torch.bfloat16)
    assert "set result" in checked(verify.Reference(torch.exp, (x,)), widened).reason
    assert verdict(verify.Reference(torch.exp, (x,)), widened) == "fail"
    assert verdict(verify.Reference(torch.exp, (x,), result="float32"), widened) == "pass"


def test_an_ill_conditioned_input_passes_no_wrong_factor():
    def reference(x):
        return (x - x.logsumexp(0)).exp()

    problem = verify.Reference(reference, (x := normal(50) + 3e5,))
    assert [verdict(problem, reference(x) * f) for f in (1, 1.001)] == ["pass", "undecided"]


def test_nothing_but_nan_shows_nothing():
    for x, expected in (([-1.0, -2], "undecided"), ([-1.0, 2], "pass")):
        assert verdict(verify.Reference(torch.sqrt, (torch.tensor(x),)), torch.sqrt) == expected


def test_a_dict_s_keys_must_be_the_reference_s():
    problem = verify.Reference(lambda x: {"z": 2 * x, "a": -x}, (normal(5),))
    assert verdict(problem, lambda x: {"a": -x, "z": 2 * x}) == "pass"
    assert verdict(problem, lambda x: {"b": -x, "y": 2 * x}) == "fail"


def test_a_truth_that_is_exactly_zero_may_be_any_noise_even_beside_ties():
    def reference(x):
        y = x.sin()
        return (y - y.mean(0)).sum(0), (y * 1000).round()

    problem, (noise, levels) = verify.Reference(reference, (x := normal(300, 40),)), reference(x)
    assert noise.any() and verdict(problem, (-noise, levels)) == "pass"


def test_a_gradient_that_is_exactly_zero_keeps_the_proof():
    def block(x, w, b):
        y = F.batch_norm(F.conv1d(x, w, b), None, None, training=True)
        return F.max_pool1d(y.relu(), 2)

    args = normal(4, 2, 18), normal(3, 2, 3), normal(3)
    certificate = checked(verify.Reference(block, args, backward=True), block)
    assert (certificate.verdict, certificate.truth) == ("pass", "proved")


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_a_gradient_from_the_stored_output_of_a_softmax_that_is_written_out(dtype):
    def reference(x):
        weights = (x.float() - x.float().amax(-1, keepdim=True).detach()).exp()
        return (weights / weights.sum(-1, keepdim=True)).to(x.dtype)

    x = 4 * torch.randn(8, 1000, generator=torch.Generator().manual_seed(0))
    problem = verify.Reference(reference, (x.to(dtype),), backward=True)
    assert verify.check(problem, lambda x: x.softmax(-1), probes=False, budget=1).verdict == "pass"


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_a_store_that_truncates_shows_behind_an_inner_rounding(dtype):
    def reference(a, b):
        return a.float().sigmoid().to(dtype) * b

    a, b = torch.randn(2, 64, 256, generator=torch.Generator().manual_seed(0)).to(dtype)
    problem, wide = verify.Reference(reference, (a, b)), a.float().sigmoid() * b
    near = wide.to(dtype)
    cut = torch.where(near.abs() > wide.abs(), (near.view(torch.int16) - 1).view(dtype), near)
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
    near = (y := wide(*args)).to(dtype)
    cut = torch.where(near.abs() > y.abs(), (near.view(torch.int16) - 1).view(dtype), near)
    assert verdict(problem, cut) == "suspect"
    assert verdict(problem, near) == "pass"
