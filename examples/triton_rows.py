"""A softmax and an RMS norm in Triton, with their gradients. Run it to check both, on a GPU."""

import torch
import triton
import triton.language as tl

import verify

EPSILON = 1e-6


@triton.jit
def _row(pointer, width, BLOCK: tl.constexpr, other: tl.constexpr = 0.0):
    columns = tl.arange(0, BLOCK)
    places = pointer + tl.program_id(0) * width + columns
    return tl.load(places, columns < width, other).to(tl.float32)


@triton.jit
def _store_row(pointer, values, width, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    tl.store(pointer + tl.program_id(0) * width + columns, values, columns < width)


@triton.jit
def _softmax(x_at, y_at, width, BLOCK: tl.constexpr):
    x = _row(x_at, width, BLOCK, float("-inf"))
    weights = tl.exp(x - tl.max(x))
    _store_row(y_at, weights / tl.sum(weights), width, BLOCK)


@triton.jit
def _softmax_gradient(y_at, g_at, dx_at, width, BLOCK: tl.constexpr):
    y, g = _row(y_at, width, BLOCK), _row(g_at, width, BLOCK)
    _store_row(dx_at, y * (g - tl.sum(y * g)), width, BLOCK)


@triton.jit
def _rms_norm(x_at, w_at, y_at, epsilon, width, BLOCK: tl.constexpr):
    x, columns = _row(x_at, width, BLOCK), tl.arange(0, BLOCK)
    w = tl.load(w_at + columns, columns < width, 0.0).to(tl.float32)
    _store_row(y_at, x * w / tl.sqrt(tl.sum(x * x) / width + epsilon), width, BLOCK)


@triton.jit
def _rms_norm_gradient(x_at, w_at, g_at, dx_at, dw_at, epsilon, width, BLOCK: tl.constexpr):
    x, g, columns = _row(x_at, width, BLOCK), _row(g_at, width, BLOCK), tl.arange(0, BLOCK)
    scaled = g * tl.load(w_at + columns, columns < width, 0.0).to(tl.float32)
    rstd = tl.rsqrt(tl.sum(x * x) / width + epsilon)
    dx = rstd * (scaled - x * (rstd * rstd * tl.sum(scaled * x) / width))
    _store_row(dx_at, dx, width, BLOCK)
    _store_row(dw_at, g * x * rstd, width, BLOCK)


def _launch(kernel, x, *others):
    width = x.shape[-1]
    kernel[(x.numel() // width,)](x, *others, width, triton.next_power_of_2(width))


class Softmax(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        y = torch.empty_like(x := x.contiguous())
        _launch(_softmax, x, y)
        ctx.save_for_backward(y)
        return y

    @staticmethod
    def backward(ctx, g):
        dx = torch.empty_like(y := ctx.saved_tensors[0])
        _launch(_softmax_gradient, y, g.contiguous(), dx)
        return dx


class RmsNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, w):
        y = torch.empty_like(x := x.contiguous())
        _launch(_rms_norm, x, w := w.contiguous(), y, EPSILON)
        ctx.save_for_backward(x, w)
        return y

    @staticmethod
    def backward(ctx, g):
        x, w = ctx.saved_tensors
        dx, dw = torch.empty_like(x), torch.empty_like(x, dtype=torch.float32)
        _launch(_rms_norm_gradient, x, w, g.contiguous(), dx, dw, EPSILON)
        return dx, dw.view(-1, len(w)).sum(0).to(w.dtype)


def softmax(x):
    return x.softmax(-1)


def rms_norm(x, w):
    h = x.float()
    return (h * torch.rsqrt(h.square().mean(-1, keepdim=True) + EPSILON)).to(x.dtype) * w


if __name__ == "__main__":
    x, w = (torch.randn(shape, device="cuda").bfloat16() for shape in ((256, 1000), 1000))
    for reference, args, kernel in ((softmax, (x,), Softmax), (rms_norm, (x, w), RmsNorm)):
        problem = verify.Reference(reference, args, backward=True)
        print(verify.assert_accurate(problem, kernel.apply).reason)
