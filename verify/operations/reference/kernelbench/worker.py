"""The process that imports and calls a solution. It never sees the model's file or its results."""

import contextlib
import os
import pickle
import sys
from collections.abc import Callable
from typing import IO, Any

import msgspec
import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from verify.checking.functions.address import Address, Function
from verify.checking.functions.modules import import_from_source
from verify.checking.functions.running import reason_of
from verify.checking.protocol.plan import DeviceLost
from verify.errors import InputError
from verify.operations.reference.kernelbench import files, messages
from verify.operations.reference.kernelbench.messages import Call, Described, Reply, described
from verify.operations.reference.kernelbench.weights import FreshWeights
from verify.operations.reference.memory import BAND
from verify.operations.reference.pytorch.calls import sorted_keys
from verify.operations.reference.pytorch.safeguards import on_a_probe, poisoned
from verify.operations.reference.pytorch.tensors import private_copy, with_strides


class _Server:
    _loaded: Function
    _kernel: Function
    _next: Function | None = None  # For one call, in place of the kernel.

    def __init__(self, requests: IO[bytes], replies: IO[bytes]) -> None:
        self._requests, self._replies = requests, replies
        self._address: Address
        self._address, self._init_inputs, device = pickle.load(requests)
        self._device = torch.device(device)

    def serve(self) -> None:
        self._answer(self._load, InputError)
        while True:
            if isinstance(call := pickle.load(self._requests), FreshWeights):
                self._answer(lambda: self._rebuild(call), ())
                continue
            arguments = pytree.tree_map_only(Described, self._handed, call.arguments)
            self._answer(lambda: self._run(call, arguments), ())  # noqa: B023 (it runs at once)
            del arguments
            torch.cuda.empty_cache()  # The proof needs the GPU's memory now.

    def _answer(self, work: Callable[[], tuple[Reply, list[Tensor]]], bad_input: Any) -> None:
        tensors: list[Tensor] = []
        try:
            reply, tensors = work()
        except bad_input as error:
            reply = Reply(error=str(error), is_bad_input=True)
        except BaseException as error:
            reason = reason_of(error, self._address.file)
            reply = Reply(error=reason, is_device_lost=isinstance(error, DeviceLost))
        self._replies.write(msgspec.json.encode(reply) + b"\n")
        messages.write_tensors(self._replies, tensors)

    def _load(self) -> tuple[Reply, list[Tensor]]:
        self._kernel = self._loaded = self._address.load().function
        if isinstance(self._kernel, type):
            model = files.built(self._kernel, pickle.loads(self._init_inputs))
            self._kernel = model.to(self._device)
        return Reply(), []

    def _rebuild(self, weights: FreshWeights) -> tuple[Reply, list[Tensor]]:
        """A function may have weights anywhere, so it takes none."""
        if not (isinstance(self._loaded, type) and isinstance(self._kernel, nn.Module)):
            return Reply(), []
        model, match = weights.solution(self._loaded, self._kernel)
        self._next = None if model is None else model.to(self._device)
        return Reply(match=match), []

    def _handed(self, own: Described) -> Tensor:
        tensor = messages.read_tensor(self._requests, own)
        tensor = tensor if tensor.stride() == own.strides else with_strides(tensor, own.strides)
        return private_copy(tensor, self._device, BAND)

    def _run(self, call: Call, arguments: list[Any]) -> tuple[Reply, list[Tensor]]:
        kernel, self._next = self._kernel if self._next is None else self._next, None
        inputs = _tensors(arguments)
        before = list(map(described, inputs))
        likes = [torch.empty(y.shape, dtype=y.type, device="meta") for y in call.expected]
        sums = call.has_wide_sums
        with (
            contextlib.nullcontext() if sums is None else on_a_probe(sums),
            torch.no_grad(),
            poisoned(likes, [self._device]),
        ):
            returned = kernel(*arguments)
            if self._device.type == "cuda":
                torch.cuda.synchronize()  # Every stream's work is the solution's, with its errors.
        outputs = _tensors(sorted_keys(returned))
        reply = Reply(list(map(described, outputs)), list(map(described, inputs)))
        sent = messages.have_bytes(reply.outputs, call.expected)
        sent += messages.have_bytes(reply.inputs, before)
        return reply, [x for x, is_sent in zip(outputs + inputs, sent, strict=True) if is_sent]


def _tensors(tree: Any) -> list[Tensor]:
    return [leaf for leaf in pytree.tree_leaves(tree) if isinstance(leaf, Tensor)]


def main() -> None:
    """What a solution prints goes to standard error, and it has nothing to read."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    import_from_source()
    with contextlib.suppress(EOFError, BrokenPipeError):
        _Server(requests, replies).serve()
