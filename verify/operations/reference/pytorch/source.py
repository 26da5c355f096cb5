"""A traced function with its arguments, to be traced again on others or saved."""

import contextlib
import dataclasses
import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from verify.checking.functions import watch
from verify.checking.functions.address import Address
from verify.numerics.arrays import Floats
from verify.numerics.formats import INTEGER, Format
from verify.operations.reference import saving
from verify.operations.reference.cotangents import Like
from verify.operations.reference.inputs import Given
from verify.operations.reference.pytorch.arguments import attributes_kept, called, copies, state_of
from verify.operations.reference.pytorch.calls import Calls, undone
from verify.operations.reference.pytorch.settings import while_tracing, with_autograd
from verify.operations.reference.pytorch.tensors import (
    format_of,
    is_sparse,
    tensors_in,
    values_of,
    with_values,
)
from verify.operations.reference.pytorch.tracing import trace
from verify.operations.reference.recording import type_name
from verify.operations.reference.signatures import Function
from verify.operations.reference.trace import Change, Trace

_INDICES = (torch.int32, torch.int64)
_DEVICES = ("cpu", "cuda")


@dataclasses.dataclass
class TorchSource:
    function: Function
    calls: Calls
    result: Format | None
    address: str | None = None  # Of the function, if a case file named it.
    autocast: Mapping[str, torch.dtype] = dataclasses.field(
        default_factory=lambda: {
            own: torch.get_autocast_dtype(own) for own in _DEVICES if torch.is_autocast_enabled(own)
        }
    )

    def __post_init__(self) -> None:
        arguments = self.calls.arguments
        self._tensors = tensors = arguments.tensors
        self.shapes: Mapping[str, tuple[int, ...]] = {k: tuple(x.shape) for k, x in tensors.items()}
        self.opaque = [
            k for k, x in tensors.items() if is_sparse(x) or x.is_complex() or not x.numel()
        ]
        plain = {name: x for name, x in tensors.items() if name not in self.opaque}
        self.floats = [name for name, x in plain.items() if x.is_floating_point()]
        self.indices = [name for name, x in plain.items() if x.dtype in _INDICES]
        self.numbers = {k: own for k, own in arguments.leaves.items() if type(own) is int}
        self.returned = sum(bool(y.numel()) for y in self.calls.expected.values()) - len(
            self.calls.differentiated
        )

    def values(self, name: str) -> Floats:
        return values_of(self._tensors[name])

    def _arguments(self, change: Change) -> tuple[Any, Any]:
        changed = {*change.arrays, *change.layouts}
        tensors = copies({k: x for k, x in self._tensors.items() if k not in changed}, ())
        for name in changed:
            values = change.arrays[name] if name in change.arrays else self.values(name)
            tensors[name] = with_values(self._tensors[name], values, change.layouts.get(name))
        for name in self.calls.arguments.requiring:
            tensors[name].requires_grad_()
        return self.calls.arguments.rebuilt({**tensors, **change.numbers})

    @contextlib.contextmanager
    def _as_traced(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            stack.enter_context(watch.running("the reference on a probe"))
            stack.enter_context(warnings.catch_warnings(action="ignore"))
            stack.enter_context(with_autograd(True))
            for device in _DEVICES:
                dtype = self.autocast.get(device)
                if dtype or torch.is_autocast_enabled(device):
                    stack.enter_context(torch.autocast(device, dtype, dtype is not None))
            yield

    def accepts(self, change: Change) -> bool:
        guard = _IndicesOnHost() if self.calls.is_on_gpu else contextlib.nullcontext()  # type: ignore[no-untyped-call]
        with self._as_traced(), attributes_kept(self.function), undone(self.calls.state):
            try:
                args, kwargs = self._arguments(change)
                with while_tracing(), guard:
                    self.function(*args, **kwargs)
            except Exception:
                return False
        return True

    def traced(self, change: Change) -> "tuple[Trace, TorchSource] | None":
        if self.calls.is_on_gpu and not self.accepts(change):
            return None
        backward = Like(self.calls.seeds) if self.calls.differentiated else False
        with self._as_traced():
            try:
                args, kwargs = self._arguments(change)
                found = trace(self.function, args, kwargs, backward, self.result)
            except Exception:
                return None
        assert isinstance(found.calls, Calls)
        calls = dataclasses.replace(found.calls, lends_state=self.calls.lends_state, probe=change)
        return found._replace(calls=calls), dataclasses.replace(self, calls=calls)

    def export(self) -> tuple[dict[str, object], dict[str, Any]]:
        found = Address.of(self.function)
        address = self.address or (found and found.absolute())
        trees = self.calls.arguments.trees | state_of(self.function)
        named = None if self.autocast else address
        keys, arrays = saving.case_keys(
            called(self.function), named, trees, self.calls.seeds, self._given
        )
        return {"arrays": "torch"} | keys, arrays

    def _given(self, name: str, x: Any) -> Given | None:
        if not isinstance(x, Tensor) or is_sparse(x) or x.is_complex():
            return None
        kind, wanted = format_of(x.dtype), self.calls.differentiated
        array = values_of(x).astype(type_name(x.dtype) if kind is INTEGER else kind.dtype)
        may_require = wanted and name in self._tensors and kind is not INTEGER
        strides = None if x.is_contiguous() else list(x.stride())
        return Given(array, name in wanted if may_require else None, strides)

    def save(self, folder: Path, keys: Mapping[str, object]) -> tuple[Path, str]:
        def dumps(saved: object) -> bytes:
            torch.save(saved, content := io.BytesIO())
            return content.getvalue()

        file = folder / "probe.pt"
        with with_autograd(True):
            saving.write(file, dumps, self._arguments(Change()), self.calls.seeds, keys)
        is_plain = not torch.serialization.get_unsafe_globals_in_checkpoint(file)
        option = "" if is_plain else ", weights_only=False"
        return file, saving.replay(f'torch.load("{file.as_posix()}"{option})')


def source_of(
    function: Function,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    backward: Any,
    result: Format | None,
    lends_state: bool = False,
) -> tuple[Trace, TorchSource]:
    found = trace(function, args, kwargs, backward, result)
    assert isinstance(found.calls, Calls)
    calls = dataclasses.replace(found.calls, lends_state=lends_state)
    return found._replace(calls=calls), TorchSource(function, calls, result)


class _IndicesOnHost(TorchDispatchMode):  # type: ignore[no-untyped-call]
    """Tries on the CPU first what asserts on a GPU, where a failed assertion ends the context."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        given = (args, kwargs or {})
        has_indices = any(own.dtype in _INDICES for own in tensors_in(given))
        if has_indices or "assert" in func.name() or "binary_cross_entropy" in func.name():
            on_host = pytree.tree_map_only(Tensor, lambda x: x.to("cpu", copy=True), given)
            func(*on_host[0], **on_host[1])
        return func(*given[0], **given[1])
