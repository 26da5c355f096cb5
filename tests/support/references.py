"""Seeded tensors, a small network, and quick checks of a reference."""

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


def rotations(x, w):
    for _ in range(150):
        x = x @ w
    return x
