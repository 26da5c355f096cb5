"""Each family of operators has its true formula: PyTorch's result passes, but not once scaled."""

from functools import partial

import mpmath
import pytest

import verify
from benchmarks.own_results import objection

torch = pytest.importorskip("torch")
F, nn, aten = torch.nn.functional, torch.nn, torch.ops.aten
pytestmark = pytest.mark.filterwarnings("ignore:Sparse")


def tensors(*given, dtype=torch.float32):
    return [torch.randn(own).to(dtype) if isinstance(own, tuple) else own for own in given]


def rotary(x, angle):
    pairs = torch.view_as_complex(x.float().unflatten(-1, (-1, 2)))
    turned = pairs * torch.polar(torch.ones_like(angle), angle).conj()
    return torch.view_as_real(turned).flatten(-2).type_as(x)


def complex_arithmetic(a, b):
    z = torch.complex(a, b)
    found = (torch.exp(1j * a) / (z + 9)) @ z.mH
    return torch.view_as_real(torch.cat([found[[1, 1, 2]], z]).sum(0)), z.abs()


def experts(x, router, w):
    shares, chosen = (x @ router).softmax(-1).topk(2)
    return torch.einsum("td,tkde,tk->te", x, w[chosen], shares)


def own_bilinear_sample(x, at):
    below = (at := at.sigmoid() * 6).detach().floor()
    return x[below.long()] * (below + 1 - at) + x[(below + 1).long()] * (at - below)


def ctc(scores):
    labels = torch.tensor([[1, 1, 2], [3, 2, 0], [2, 0, 0]])
    return F.ctc_loss(scores.log_softmax(2), labels, [7, 5, 2], [3, 2, 0], reduction="none")


INDEX, ENDS = torch.tensor([3, 0, 3, 1, 3, 0]), torch.tensor([0, 2, 2, 6])
MASK = torch.arange(8)[:, None] * 3 % 8 > torch.arange(8)  # Its first row hides everything.
HEADS = [(2, 4, 8, 16)] * 3
SDPA = F.scaled_dot_product_attention
FAMILIES = {
    "einsum": (partial(torch.einsum, "bij,bkj->bik"), (2, 5, 9), (2, 4, 9)),
    "baddbmm": (partial(torch.baddbmm, beta=0.5, alpha=3), (5, 4), (2, 5, 9), (2, 9, 4)),
    "bilinear": (F.bilinear, (6, 4), (6, 5), (3, 4, 5), (3,)),
    "conv1d": (partial(F.conv1d, padding=2, dilation=2, groups=4), (2, 4, 9), (4, 1, 3), (4,)),
    "conv2d": (partial(F.conv2d, stride=(2, 1), padding=(0, 1)), (2, 3, 7, 6), (4, 3, 3, 2)),
    "conv3d": (partial(F.conv3d, groups=2), (1, 4, 4, 5, 4), (6, 2, 2, 3, 1), (6,)),
    "transposed": (
        partial(F.conv_transpose2d, stride=2, padding=1, output_padding=1, groups=2),
        *((2, 4, 5, 4), (4, 3, 3, 3), (6,)),
    ),
    "max pool": (lambda x: F.max_pool2d(x, 3, 2, 1, ceil_mode=True), (2, 2, 8, 7)),
    "average pool": (lambda x: F.avg_pool3d(x, 3, 2, 1, count_include_pad=False), (1, 2, 5, 6, 4)),
    "adaptive pool": (lambda x: F.adaptive_avg_pool2d(x, (3, 4)), (2, 2, 8, 7)),
    "scans": (lambda x: (x.cumsum(1), x.flip(1).cumsum(1).flip(1), x.cummax(0)[0]), (4, 33)),
    "running product": (lambda x: x.sigmoid().cumprod(1), (4, 13)),
    "logcumsumexp": (lambda x: (x.logcumsumexp(1), (x * 30).logcumsumexp(1)), (4, 20)),
    "reductions": (lambda x: (x.var(1), x.prod(0), x.amin(), x.norm(dim=1)), (6, 9)),
    "orders": (lambda x: (*x.sort(1), *x.median(0), *x.topk(2)), (6, 9)),
    "layer norm": (lambda x, w, b: F.layer_norm(x, (16,), w, b), (6, 16), (16,), (16,)),
    "group norm": (lambda x, w: F.group_norm(x, 2, w), (3, 4, 9), (4,)),
    "batch norm": (lambda x, w: F.batch_norm(x, None, None, w, training=True), (5, 4, 3), (4,)),
    "weight norm": (torch._weight_norm, (6, 9), (6, 1)),
    "attention": (SDPA, *HEADS),
    "causal": (partial(SDPA, is_causal=True, scale=0.3), *HEADS),
    "masked": (SDPA, *HEADS, MASK),
    "biased": (SDPA, *HEADS, (8, 8)),
    "grouped queries": (partial(SDPA, enable_gqa=True), HEADS[0], *[(2, 2, 8, 16)] * 2),
    "rotary": (rotary, (2, 8, 16), (8, 8)),
    "complex": (complex_arithmetic, (5, 5), (5, 5)),
    "activations": (
        lambda x: (F.gelu(x), F.gelu(x, approximate="tanh"), F.mish(x), F.softshrink(x), x.asinh()),
        (40,),
    ),
    "cross-entropy": (partial(F.cross_entropy, ignore_index=1, label_smoothing=0.1), (6, 9), INDEX),
    "plain loss": (partial(F.nll_loss, ignore_index=1, reduction="none"), (6, 9), INDEX),
    "margin": (F.multi_margin_loss, (6, 9), INDEX),
    "ctc": (ctc, (7, 3, 4)),
    "distances": (lambda a, b: (torch.cdist(a, b, 3), F.pdist(a)), (5, 4), (6, 4)),
    "gather": (lambda x: x.gather(1, INDEX.view(2, 3)), (2, 4)),
    "scatter": (lambda x, y: x.scatter_reduce(0, INDEX, y, "amax"), (4,), (6,)),
    "repeated places": (lambda x, s: x.scatter(0, s.argmax(1), s[:, 0]), (3,), (9, 3)),
    "index_add": (lambda x, y: x.index_add(0, INDEX, y, alpha=2), (4, 3), (6, 3)),
    "index_put": (lambda x, y: x.index_put((INDEX, INDEX - 2), y, True), (4, 4), (6,)),
    "experts": (experts, (12, 8), (8, 4), (4, 8, 8)),
    "apart indices": (lambda x, s: x[s.argmax(1), :, s.argmin(1) - 4], (4, 3, 4), (6, 4)),
    "whole floats": (own_bilinear_sample, (8,), (30,)),
    "bags": (lambda w: F.embedding_bag(INDEX, w, ENDS[:-1], padding_idx=1), (4, 5)),
    "segments": (lambda x: torch.segment_reduce(x, "sum", offsets=ENDS), (6, 5)),
    "padding": (lambda x: F.pad(x, (2, -1, 1, 3), "replicate"), (2, 4, 5)),
    "resize": (
        lambda x: F.interpolate(x, (7, 9), mode="bilinear", align_corners=True),
        (1, 2, 4, 5),
    ),
    "smoothed": (lambda x: F.interpolate(x, 4, mode="bicubic", antialias=True), (1, 2, 9, 12)),
    "grid": (
        partial(F.grid_sample, mode="bicubic", padding_mode="reflection", align_corners=True),
        *((2, 2, 4, 5), (2, 3, 3, 2)),
    ),
}


@pytest.mark.parametrize("name", FAMILIES)
def test_a_family_in_float32(name):
    function, *given = FAMILIES[name]
    assert objection(function, tensors(*given), backward=True) is None


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64], ids=str)
@pytest.mark.parametrize("name", ["einsum", "causal", "rotary", "activations"])
def test_a_family_in_another_type(name, dtype):
    function, *given = FAMILIES[name]
    args = tensors(*given, dtype=dtype)
    args = [args[0], args[1].float()] if name == "rotary" and dtype != torch.float64 else args
    assert objection(function, args, backward=True) is None


@pytest.mark.parametrize("function", [F.mse_loss, F.huber_loss, torch.linalg.cross])
def test_an_operator_that_pytorch_takes_in_steps_of_16_bits(function):
    args = tensors((41, 3), (41, 3), dtype=torch.bfloat16)
    problem = verify.Reference(function, args, backward=True)
    assert verify.check(problem, function, budget=1).verdict == "pass"
    assert verify.check(problem, lambda a, b: function(a, b) * 1.1, budget=1).verdict == "fail"


@pytest.mark.parametrize("x", [0.3, -2.0, -5.5])
def test_the_truth_of_gelu_has_its_real_constants(x):
    with mpmath.workprec(200):
        truth = x * mpmath.ncdf(x)
        error = abs(float(truth) - truth)
    point, nearest = torch.tensor([[x], [float(truth)]], dtype=torch.float64)
    low, high = verify.check(verify.Reference(F.gelu, (point,)), nearest).outputs[0].max_abs
    assert low <= error <= high


def test_multihead_attention_with_padding():
    layer, (x,) = nn.MultiheadAttention(16, 4, batch_first=True), tensors((2, 6, 16))
    is_padding = {"key_padding_mask": torch.arange(6) > torch.tensor([[3], [5]])}
    assert objection(layer, (x, x, x), is_padding, backward=True) is None
    with torch.no_grad():  # PyTorch then has a fused path of its own.
        assert objection(layer.eval(), (x, x, x), {"need_weights": False}) is None


def test_a_scaled_fp8_product():
    a, b = tensors((16, 32), (16, 32), dtype=torch.float8_e4m3fn)
    scaled = partial(torch._scaled_mm, out_dtype=torch.float32)
    problem = verify.Reference(scaled, (a, b.T, torch.tensor(0.3), torch.tensor(1.7)))
    product = a.float() @ b.float().T
    assert verify.check(problem, product * 0.3 * 1.7, budget=1).verdict == "pass"
    assert verify.check(problem, product * 0.3, budget=1).verdict == "fail"


@pytest.mark.parametrize("columns", [3, 40], ids=["stored terms", "dense copy"])
@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr], ids=str)
def test_a_sparse_product(layout, columns):
    matrix = (torch.randn(20, 30) * (torch.rand(20, 30) < 0.1)).to_sparse(layout=layout)
    assert objection(torch.sparse.mm, tensors(matrix, (30, columns)), backward=True) is None
    assert objection(torch.matmul, tensors((columns, 20), matrix)) is None


def test_a_sparse_matrix_that_is_built_with_repeated_places():
    def product(values, x):
        places = torch.stack([INDEX, INDEX.flip(0) % 2])
        matrix = torch.sparse_coo_tensor(places, values * 2, (4, 2), check_invariants=True)
        return torch.sparse.mm(matrix, x)

    assert objection(product, tensors((6,), (2, 5)), backward=True) is None


def test_a_large_sparse_matrix_is_not_made_dense():
    places = torch.randint(100_000, (2, 500))
    matrix = torch.sparse_coo_tensor(
        places, torch.randn(500), (100_000,) * 2, check_invariants=True
    )
    problem = verify.Reference(torch.mv, (matrix, x := torch.randn(100_000)))
    assert verify.check(problem, matrix.mv(x), budget=1).verdict == "pass"


@pytest.mark.parametrize("kind", ["lstm", "gru"])
def test_the_fused_cells_of_a_gpu_are_the_plain_ones(kind):
    """A CPU has no such kernels, so their definitions are lent to it. The plain cell is judged."""
    from verify.operations.reference.pytorch.lowering import cells

    def fused(x, h, c, w_x, w_h, b_x, b_h):
        if kind == "lstm":
            return aten._thnn_fused_lstm_cell(x @ w_x.T, h @ w_h.T, c, b_x, b_h)[:2]
        return aten._thnn_fused_gru_cell(x @ w_x.T, h @ w_h.T, h, b_x, b_h)[0]

    def plain(x, h, c, *weights):
        return getattr(torch, f"{kind}_cell")(x, (h, c) if kind == "lstm" else h, *weights)

    def backward(definition):
        return lambda *args: definition(*args[:-1], torch.float32)

    rows = 20 if kind == "lstm" else 15
    args = tensors((3, 4), (3, 5), (3, 5), (rows, 4), (rows, 5), (rows,), (rows,))
    with torch.library._scoped_library("aten", "IMPL") as library:
        library.impl("_thnn_fused_lstm_cell", cells.lstm_cell, "CPU")
        library.impl("_thnn_fused_gru_cell", cells.gru_cell, "CPU")
        library.impl(
            "_thnn_fused_lstm_cell_backward_impl", backward(cells.lstm_cell_backward), "CPU"
        )
        library.impl("_thnn_fused_gru_cell_backward", backward(cells.gru_cell_backward), "CPU")
        problem = verify.Reference(fused, args, backward=True)
    assert verify.check(problem, plain, budget=1).verdict == "pass"


def test_exact_arithmetic_on_constants_puts_no_step_in_doubt():
    def halves(x):
        return x[(torch.arange(8.0) * 0.5).floor().long()] * (torch.arange(8.0) * 0.5).ceil()

    assert objection(halves, tensors((4,))) is None


def test_the_gradient_of_hardswish_may_follow_its_usual_formula():
    x = torch.linspace(-5.01, 5, 512, requires_grad=True)
    problem = verify.Reference(F.hardswish, (x,), backward=True)
    assert verify.check(problem, lambda x: x * F.relu6(x + 3) / 6, probes=False).verdict == "pass"
    assert verify.check(problem, lambda x: x * F.relu6(x + 3) / 6.0001).verdict == "fail"
