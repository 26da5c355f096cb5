"""Stands in for a solution, which runs in a process of its own. Only bytes come back from it."""

import contextlib
import dataclasses
import functools
import pickle
import subprocess
import sys
from collections.abc import Iterator
from typing import Any

import msgspec
import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from verify.checking.functions.address import Address, Function
from verify.checking.functions.running import Relayed, exit_of, reason_of, users_code
from verify.checking.protocol.plan import DeviceLost
from verify.checking.protocol.problem import Result
from verify.checking.results import WrongResult
from verify.errors import InputError
from verify.operations.reference.kernelbench import messages
from verify.operations.reference.kernelbench.messages import (
    Call,
    Described,
    Match,
    Reply,
    described,
)
from verify.operations.reference.kernelbench.weights import FreshWeights
from verify.operations.reference.pytorch.calls import Calls
from verify.operations.reference.pytorch.tensors import is_sparse

# With this process's import path, so that it finds the same verify and the same PyTorch.
_START = f"import sys; sys.path[:] = sys.argv[1:]; from {__package__}.worker import main; main()"
_PIPE_BYTES = 1 << 20
_EXIT_SECONDS = 5


class _Lost(Relayed, DeviceLost):
    """The solution cannot be called again, so it did not just refuse a probe."""


class Solution:
    def __init__(self, address: Address, init_inputs: bytes, device: str) -> None:
        """It joins this process's group, so a supervisor's timeout ends it too."""
        self._address = address
        self._process = subprocess.Popen(
            [sys.executable, "-c", _START, *sys.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            pipesize=_PIPE_BYTES,
        )
        assert self._process.stdin and self._process.stdout
        self._requests, self._replies = self._process.stdin, self._process.stdout
        try:
            with self._listening():
                reply = self._asked((address, init_inputs, device), [])
            if reply.is_bad_input:
                raise InputError(reply.error)
            _raise_error(reply)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._process.kill()
        with contextlib.suppress(BrokenPipeError), self._process:
            pass

    def takes_once(self, weights: FreshWeights) -> Match | None:
        """Unless it is None, the next call is to a model that is built with them."""
        activity = f"the kernel {self._address} on fresh weights"
        with users_code(activity, self._address.file, ()), self._listening():
            _raise_error(reply := self._asked(weights, []))
        return reply.match

    def __call__(self, *arguments: Any, calls: Calls) -> list[Tensor]:
        """The tensors among the arguments then hold what the solution left in its own."""
        inputs = [leaf for leaf in pytree.tree_leaves(arguments) if isinstance(leaf, Tensor)]
        if any(map(is_sparse, inputs)):
            raise InputError("a solution's inputs must be dense tensors")
        expected = list(map(described, calls.returned.values()))
        call = Call(
            pytree.tree_map_only(Tensor, described, list(arguments)),
            expected,
            calls.probe and calls.probe.has_wide_sums,
        )
        with self._listening():
            _raise_error(reply := self._asked(call, inputs))
            outputs = self._read(reply.outputs, expected)
            left = self._read(reply.inputs, list(map(described, inputs)))
            for x, now in zip(inputs, left, strict=True):
                x.data = now
        return outputs

    def _asked(self, request: object, tensors: list[Tensor]) -> Reply:
        pickle.dump(request, self._requests)
        messages.write_tensors(self._requests, tensors)
        return msgspec.json.decode(messages.read_reply(self._replies), type=Reply)

    def _read(self, found: list[Described], expected: list[Described]) -> list[Tensor]:
        """One that fails by its shape or type has no values, and takes no memory."""
        return [
            messages.read_tensor(self._replies, own)
            if has_bytes
            else torch.zeros((), dtype=own.type).expand(own.shape)
            for own, has_bytes in zip(found, messages.have_bytes(found, expected), strict=True)
        ]

    @contextlib.contextmanager
    def _listening(self) -> Iterator[None]:
        try:
            yield
        except (EOFError, BrokenPipeError):
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(_EXIT_SECONDS)
            code = self._process.returncode
            raise _Lost(
                "closed its pipe" if code is None else f"ended its process with {exit_of(code)}"
            ) from None
        except (ValueError, TypeError, RuntimeError, msgspec.DecodeError) as error:
            raise _Lost(f"gave a reply that cannot be read ({error})") from None


def _raise_error(reply: Reply) -> None:
    if reply.error is not None:
        raise (_Lost if reply.is_device_lost else Relayed)(reply.error)


@dataclasses.dataclass(frozen=True)
class SolutionCalls(Calls):
    may_refuse: bool = True  # A probe. With shapes and strides fixed, it has no reason to.

    def run(self, kernel: Function, device: str | None) -> list[Result]:
        """A solution's own process moves its inputs to the device."""
        if self.probe and not self.may_refuse:
            return self._insisting(kernel, device)
        if isinstance(kernel, Solution):
            return super().run(functools.partial(kernel, calls=self), None)
        return super().run(kernel, device)

    def _insisting(self, kernel: Function, device: str | None) -> list[Result]:
        """It runs as the case does, so that `torch.compile` may compile a new branch."""
        try:
            return dataclasses.replace(self, probe=None).run(kernel, device)
        except (DeviceLost, WrongResult):
            raise
        except Exception as error:
            raise WrongResult(reason_of(error, None)) from None
