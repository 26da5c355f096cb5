"""For the tests of a reference's probes."""

import torch

import verify
from tests.support import twins

_next_tensor = twins.drawing(torch.float32)


def draw(*shape, **options):
    """In float32. The probes' conftest.py starts the sequence again for each test."""
    return _next_tensor(*shape, **options)


def checked(reference, args, kernel, **keys):
    return verify.check(verify.Reference(reference, args, **keys), kernel, budget=1)


def probes_of(reference, args, kernel, **keys):
    """Of a kernel that must pass."""
    certificate = checked(reference, args, kernel, **keys)
    assert certificate.verdict == "pass", certificate.reason
    return certificate.function.probes


def family(name, dtype=torch.bfloat16, data="normal"):
    return twins.FAMILIES[name](twins.drawing(dtype, data))


def softmax(x):
    return x.softmax(-1)
