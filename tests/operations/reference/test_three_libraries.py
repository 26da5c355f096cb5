"""One computation gets one verdict, in whichever library its reference and its kernel are."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

import verify
from tests.support import kernels


def library(name):
    """What the kernels below need. They are written once, in the words that all three share."""
    if name == "numpy":
        return SimpleNamespace(
            xp=np,
            array=np.array,
            rounded=lambda x: x.astype(np.float16).astype(x.dtype),
            softmax=kernels.softmax,
            layer_norm=numpy_layer_norm,
        )
    if name == "torch":
        torch = pytest.importorskip("torch")
        return SimpleNamespace(
            xp=torch,
            array=torch.tensor,
            rounded=lambda x: x.half().to(x.dtype),
            softmax=lambda x: x.softmax(-1),
            layer_norm=lambda x, w, b: torch.nn.functional.layer_norm(x, x.shape[-1:], w, b),
            convolution=lambda x, w: torch.nn.functional.conv2d(x, w),
            constant=torch.Tensor.detach,
        )
    jax = pytest.importorskip("jax")
    return SimpleNamespace(
        xp=jax.numpy,
        array=partial(jax.device_put, device=jax.devices("cpu")[0]),
        rounded=lambda x: jax.lax.reduce_precision(x, 5, 10),
        softmax=jax.jit(lambda x: jax.nn.softmax(x)),
        layer_norm=jax.jit(
            lambda x, w, b: (
                (x - x.mean(-1, keepdims=True)) * jax.lax.rsqrt(x.var(-1, keepdims=True) + 1e-5) * w
                + b
            )
        ),
        convolution=lambda x, w: jax.lax.conv(x, w, (1, 1), "VALID"),
        constant=jax.lax.stop_gradient,
        compiled=jax.jit,
    )


def numpy_layer_norm(x, w, b):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * w + b


def softmax(own, fault, x):
    shift = 0 if fault == "no shift" else own.xp.amax(x, -1)[:, None] * 1.4426950408889634
    weights = own.xp.exp2(x * 1.4426950408889634 - shift)
    total = (weights[:, 1:] if fault == "a term left out" else weights).sum(-1)[:, None]
    return (own.rounded(weights) if fault == "16 bits" else weights) * (1 / total)


def layer_norm(own, fault, x, w, b):
    count, mean = x.shape[-1], x.mean(-1)[:, None]
    centred = x - (own.constant(mean) if fault == "a mean without a gradient" else mean)
    variance = (centred * centred).sum(-1)[:, None] / (count - (fault == "n - 1"))
    return centred * (w / own.xp.sqrt(variance + (1.01e-5 if fault == "epsilon" else 1e-5))) + b


def convolution(own, fault, x, w):
    height, width = x.shape[2] - w.shape[2] + 1, x.shape[3] - w.shape[3] + 1
    x, w = (own.rounded(x), own.rounded(w)) if fault == "16 bits" else (x, w)
    w = own.xp.swapaxes(w, 2, 3) if fault == "transposed" else w
    return sum(
        own.xp.einsum("nchw,oc->nohw", x[..., i : i + height, j : j + width], w[..., i, j])
        for i, j in np.ndindex(*w.shape[2:])
    )


SHAPES = {
    softmax: [(6, 48)],
    layer_norm: [(6, 48), (48,), (48,)],
    convolution: [(2, 5, 9, 9), (4, 5, 2, 2)],
}
# The kernel, its fault, whether gradients are judged, and the verdicts on its result and on itself.
CASES = [
    (softmax, None, False, "pass", "pass"),
    (softmax, "a term left out", False, "fail", "fail"),
    (softmax, "16 bits", False, "fail", "fail"),
    (softmax, "no shift", False, "pass", "fail"),
    (layer_norm, None, False, "pass", "pass"),
    (layer_norm, "n - 1", False, "fail", "fail"),
    (layer_norm, "epsilon", False, "pass", "fail"),
    (layer_norm, None, True, "pass", "pass"),
    (layer_norm, "a mean without a gradient", True, "fail", "fail"),
    (convolution, None, True, "pass", "pass"),
    (convolution, "transposed", False, "fail", "fail"),
    (convolution, "16 bits", False, "fail", "fail"),
]


def with_gradients(name, kernel, args, cotangent):
    if name == "jax":
        y, pull_back = pytest.importorskip("jax").vjp(kernel, *args)
        return y, pull_back(cotangent)
    leaves = [x.clone().requires_grad_() for x in args]
    (y := kernel(*leaves)).backward(cotangent)
    return y, [x.grad for x in leaves]


@pytest.mark.parametrize(
    ("name", "kernel", "fault", "backward", "of_result", "of_function"),
    [
        pytest.param(name, *case, marks=() if name == "numpy" else pytest.mark.long)
        for name in ("torch", "jax", "numpy")
        for case in CASES
        if name != "numpy" or not (case[0] is convolution or case[2])
    ],
)
@pytest.mark.usefixtures("_quick_xla")
def test_the_verdicts_are_the_same(name, kernel, fault, backward, of_result, of_function):
    own, random = library(name), np.random.default_rng(0)
    args = [own.array(random.standard_normal(shape, np.float32)) for shape in SHAPES[kernel]]
    problem = verify.Reference(getattr(own, kernel.__name__), args, backward=backward)
    kernel = getattr(own, "compiled", lambda f: f)(partial(kernel, own, fault))
    result = with_gradients(name, kernel, args, *problem.cotangents) if backward else kernel(*args)
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        found = [verify.check(problem, y, audit=False) for y in (result, kernel)]
    assert [each.verdict for each in found] == [of_result, of_function]
    assert of_function != "pass" or len(found[1].function.probes.passed) >= 4


@pytest.mark.parametrize("name", ["numpy", "torch", "jax"])
@pytest.mark.parametrize(("dtype", "fill"), [(np.float16, -9999.0), (np.float32, -1e30)])
def test_a_number_finds_its_fill_in_an_input(name, dtype, fill):
    own, x = library(name), np.random.default_rng(0).normal(size=(8, 64)).astype(dtype)
    x[:, 48:] = fill

    def unpadded(x):
        return own.xp.where(x == fill, 0, x)

    problem, x = verify.Reference(unpadded, (own.array(x),)), own.array(x)
    right, wrong = (verify.check(problem, y, backend="cpu").verdict for y in (unpadded(x), x))
    assert (right, wrong) == ("pass", "fail")
