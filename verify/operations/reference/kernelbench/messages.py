"""What passes between the process that judges and a solution's process.

A request is a pickle. A reply is JSON, since its sender is not trusted. The bytes of the tensors
that either one describes follow it, in C order.
"""

from collections.abc import Iterable
from typing import IO, Any, NamedTuple

import torch
from msgspec import Struct
from torch import Tensor

from verify.errors import InputError
from verify.io.keys import NonNegative
from verify.operations.reference.pytorch.tensors import format_of
from verify.operations.reference.recording import type_name

_LONGEST_REPLY = 1 << 20
_CHUNK = 1 << 26  # Bytes. So much of a GPU's tensor is on the host at once.


class Described(Struct, frozen=True):
    dtype: str
    shape: tuple[NonNegative, ...]
    strides: tuple[NonNegative, ...]

    @property
    def type(self) -> torch.dtype:
        if not isinstance(found := vars(torch).get(self.dtype), torch.dtype):
            raise ValueError(f"{self.dtype!r} is no type")
        return found


class Call(NamedTuple):
    arguments: list[Any]  # With a `Described` in place of each tensor.
    expected: list[Described]  # The reference's outputs.
    has_wide_sums: bool | None  # None unless it is a probe.


class Match(Struct, frozen=True):
    """How a solution's tensors were matched with the weights of `Model`."""

    is_by_name: bool
    has_other_constants: bool


class Reply(Struct, frozen=True, forbid_unknown_fields=True):
    """Bytes follow only for tensors of the expected shapes and of covered types. Others fail."""

    outputs: list[Described] = []
    inputs: list[Described] = []  # As the call left them.
    error: str | None = None  # In words that follow "the kernel".
    is_bad_input: bool = False
    is_device_lost: bool = False
    match: Match | None = None  # If the next call is to a model with fresh weights.


def described(tensor: Tensor) -> Described:
    return Described(type_name(tensor.dtype), tuple(tensor.shape), tensor.stride())


def have_bytes(found: list[Described], expected: list[Described]) -> list[bool]:
    shapes = {at: own.shape for at, own in enumerate(expected)}
    return [own.shape == shapes.get(at) and _is_covered(own) for at, own in enumerate(found)]


def _is_covered(own: Described) -> bool:
    try:
        format_of(own.type.to_real())
    except InputError:
        return False
    return True


def read_reply(stream: IO[bytes]) -> bytes:
    if not (line := stream.readline(_LONGEST_REPLY)):
        raise EOFError
    return line


def write_tensors(stream: IO[bytes], tensors: Iterable[Tensor]) -> None:
    for tensor in tensors:
        dense = tensor.detach().resolve_conj().resolve_neg().contiguous()
        content = dense.as_strided((dense.numel(),), (1,)).view(torch.uint8)
        for start in range(0, len(content), _CHUNK):
            stream.write(content[start : start + _CHUNK].cpu().numpy().data)
    stream.flush()


def read_tensor(stream: Any, own: Described) -> Tensor:
    """Contiguous, on the host."""
    tensor = torch.empty(own.shape, dtype=own.type, device="cpu")
    if stream.readinto(tensor.view(-1).view(torch.uint8).numpy()) != tensor.nbytes:
        raise EOFError
    return tensor
