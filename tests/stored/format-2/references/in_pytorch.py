import torch


def norm(x, w):
    return torch.nn.functional.layer_norm(x.float(), w.shape, w.float()).to(x.dtype)


def fused(x, w):
    h = x.float()
    h = h - h.mean(-1, keepdim=True)
    return (h * torch.rsqrt(h.square().mean(-1, keepdim=True) + 1e-5) * w).to(x.dtype)
