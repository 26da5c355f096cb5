import torch

import verify


def rms_norm(x, w):  # The reference that your test already has.
    h = x.float()
    return (h * torch.rsqrt(h.square().mean(-1, keepdim=True) + 1e-6)).to(x.dtype) * w


def my_kernel(x, w):  # Triton, CUDA or anything else that takes and returns tensors.
    return torch.nn.functional.rms_norm(x.float(), w.shape, w.float(), 1e-6).to(x.dtype)


def test_rms_norm():
    x, w = torch.randn(64, 1000).bfloat16(), torch.randn(1000).bfloat16()
    verify.assert_accurate(verify.Reference(rms_norm, (x, w), backward=True), my_kernel)
