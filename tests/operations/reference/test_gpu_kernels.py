"""Real kernels on a GPU, forward and backward, with nothing declared."""

import runpy

import pytest

import verify
from tests.support.files import ROOT

torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional
pytestmark = pytest.mark.gpu

TYPES = ["float64", "float32", "float16", "bfloat16"]


def normal(*shape, dtype, seed=0, draw=torch.randn):
    generator = torch.Generator().manual_seed(seed + sum(shape))
    return draw(*shape, generator=generator, dtype=torch.float64).to("cuda", getattr(torch, dtype))


def checked(problem, kernel):
    certificate = verify.check(problem, kernel, backend="cuda", budget=1)
    for y in certificate.outputs:  # For `pytest -rP`.
        most = y.error_over_expected and y.error_over_expected.most
        print(y.name, y.verdict, certificate.truth, y.error_over_allowance[1], most, y.relative[1])
    return certificate


def assert_passes(reference, args, kernel, backward=True, **keys):
    certificate = checked(verify.Reference(reference, args, backward=backward, **keys), kernel)
    assert certificate.verdict == "pass", certificate.reason
    assert certificate.backend == "cuda"


def product(a, b):
    return a @ b


def attention(q, k, v):
    return F.scaled_dot_product_attention(q, k, v, is_causal=True)


def plain_attention(q, k, v):
    scores = q.float() @ k.float().mT / q.shape[-1] ** 0.5
    is_later = torch.ones_like(scores, dtype=torch.bool).triu(1)
    return (scores.masked_fill(is_later, -torch.inf).softmax(-1) @ v.float()).to(q.dtype)


def layer_norm(x, w, b):
    return F.layer_norm(x, w.shape, w, b)


def cross_entropy(logits, target):
    return F.cross_entropy(logits, target)


def arguments(function, dtype, draw=torch.randn):
    shapes = {
        product: [(192, 4096), (4096, 160)],
        attention: [(2, 2, 512, 64)] * 3,
        layer_norm: [(300, 1000), (1000,), (1000,)],
        cross_entropy: [(96, 5000)],
    }[function]
    found = [normal(*shape, dtype=dtype, seed=n, draw=draw) for n, shape in enumerate(shapes)]
    if function is cross_entropy:
        found.append(torch.arange(96, device="cuda") * 52 % 5000)
        found[1][::7] = -100
    return found


@pytest.mark.parametrize("draw", [torch.randn, torch.rand], ids=["normal", "uniform"])
@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("function", [product, layer_norm, cross_entropy])
def test_a_library_kernel_passes(function, dtype, draw):
    assert_passes(function, arguments(function, dtype, draw), function)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("function", [product, attention, layer_norm, cross_entropy])
def test_a_compiled_kernel_passes(function, dtype):
    torch.compiler.reset()
    assert_passes(function, arguments(function, dtype), torch.compile(function))


@pytest.mark.parametrize("draw", [torch.randn, torch.rand], ids=["normal", "uniform"])
@pytest.mark.parametrize("reference", [attention, plain_attention])
@pytest.mark.parametrize(
    ("name", "dtype"),
    [(name, dtype) for name in ("FLASH", "CUDNN", "EFFICIENT") for dtype in TYPES[2:]]
    + [("EFFICIENT", "float32")],
)
def test_fused_attention_passes(name, dtype, reference, draw):
    def fused(q, k, v):
        with torch.nn.attention.sdpa_kernel(
            getattr(torch.nn.attention.SDPBackend, f"{name}_ATTENTION")
        ):
            return attention(q, k, v)

    assert_passes(reference, arguments(attention, dtype, draw), fused)


@pytest.mark.parametrize("dtype", TYPES[1:])
def test_triton_kernels_pass(dtype):
    pytest.importorskip("triton")
    own = runpy.run_path(str(ROOT / "examples/triton_rows.py"))
    x, w, _ = arguments(layer_norm, dtype)
    assert_passes(own["softmax"], (4 * x,), own["Softmax"].apply)
    assert_passes(own["rms_norm"], (x, w), own["RmsNorm"].apply)


@pytest.mark.parametrize("draw", [torch.randn, torch.rand], ids=["normal", "uniform"])
def test_silent_tf32_does_not_pass_and_is_named(monkeypatch, draw):
    monkeypatch.setattr(torch.backends.cuda.matmul, "allow_tf32", True)
    args = arguments(product, "float32", draw)
    certificate = checked(verify.Reference(product, args), product(*args))
    assert certificate.verdict == "suspect"
    assert "TF32" in certificate.outputs[0].diagnosis.causes[-1]
    assert checked(verify.Reference(product, args), product).verdict == "fail"  # On a probe.
    assert torch.backends.cuda.matmul.allow_tf32
    assert_passes(product, args, product, arithmetic={"matmul": "tf32"})


@pytest.mark.parametrize("draw", [torch.randn, torch.rand], ids=["normal", "uniform"])
@pytest.mark.parametrize("length", [256, 4096, 16384])
@pytest.mark.parametrize("dtype", TYPES[2:])
def test_tensor_cores_pass_with_a_float32_result(dtype, length, draw):
    """The result is large enough that cuBLAS does not split the sums."""

    def wide(a, b):
        return torch.mm(a, b, out_dtype=torch.float32)

    args = [normal(*shape, dtype=dtype, draw=draw) for shape in ((2048, length), (length, 1536))]
    assert_passes(lambda a, b: a.float() @ b.float(), args, wide, backward=False)


@pytest.mark.parametrize("draw", [torch.randn, torch.rand], ids=["normal", "uniform"])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_scaled_fp8_product_passes(dtype, draw):
    if torch.cuda.get_device_capability() < (8, 9):
        pytest.skip("this GPU has no fp8")
    a, b = (x.to(torch.float8_e4m3fn) for x in arguments(product, "float32", draw))
    args = a, b.T.contiguous().T, *(torch.tensor(s, device="cuda") for s in (0.3, 1.7))

    def scaled(a, b, s, t):
        return torch._scaled_mm(a, b, s, t, out_dtype=getattr(torch, dtype))

    def plain(a, b, s, t):
        return (a.float() @ b.float() * s * t).to(getattr(torch, dtype))

    for reference in (scaled, plain):
        assert_passes(reference, args, scaled, backward=False)


@pytest.mark.parametrize("dtype", TYPES)
def test_a_convolution_with_pooling_passes(monkeypatch, dtype):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)

    def block(x, w, b):
        return F.max_pool2d(F.conv2d(x, w, b, stride=2, padding=1, groups=2).relu(), 2)

    shapes = [(4, 16, 33, 33), (32, 8, 3, 3), (32,)]
    assert_passes(block, [normal(*shape, dtype=dtype) for shape in shapes], block)


def test_a_fault_is_placed_when_the_proof_is_on_the_gpu():
    def spoiled(q, k, v):
        y = attention(q, k, v)
        y[1, 0, -64:] *= 1.25
        return y

    certificate = checked(verify.Reference(attention, arguments(attention, "float16")), spoiled)
    assert certificate.verdict == "fail"
    assert (
        "along axis 2, at positions 448 to 511 (the last)"
        in certificate.outputs[0].diagnosis.clusters
    )


LAYERS = {
    "rms norm": lambda: nn.RMSNorm(64),
    "batch norm": lambda: nn.BatchNorm1d(48),
    "group norm": lambda: nn.GroupNorm(4, 48),
    "instance norm": lambda: nn.InstanceNorm1d(48, affine=True),
    "transposed convolution": lambda: nn.ConvTranspose1d(48, 16, 3, stride=2),
    "depthwise convolution": lambda: nn.Conv1d(48, 48, 4, groups=48),
    "pooling": lambda: nn.Sequential(nn.AvgPool1d(2), nn.AdaptiveAvgPool1d(4)),
    "log-softmax": lambda: nn.LogSoftmax(1),
    "activations": lambda: nn.Sequential(nn.GELU(), nn.SiLU(), nn.Softplus(), nn.Tanh()),
    "encoder": lambda: nn.TransformerEncoderLayer(64, 2, 96, 0.0, "gelu", batch_first=True),
}


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_passes(monkeypatch, name, dtype):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    torch.manual_seed(0)
    layer = LAYERS[name]().to("cuda", getattr(torch, dtype))
    assert_passes(layer, (normal(6, 48, 64, dtype=dtype).requires_grad_(),), layer)


def test_autocast_declares_the_arithmetic():
    torch.manual_seed(0)
    layer = LAYERS["encoder"]().cuda()
    with torch.autocast("cuda", torch.bfloat16):
        assert_passes(layer, (normal(6, 48, 64, dtype="float32"),), layer)
