"""Runs a function for real, and records each of ATen's operators in a graph as it goes.

Floats are always traced. Integers and truth values are traced only if they depend on floats; the
others, such as masks, indices and lengths, are worked out by PyTorch and become constants.
"""

import math
import os
import traceback
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from verify.errors import InputError
from verify.graph import formulas
from verify.graph.builder import Builder
from verify.graph.symbols import Symbol, constant, working
from verify.numerics.formats import FLOAT32, FLOAT64, INTEGER, Format
from verify.operations.reference.pytorch.lowering import LOWERINGS
from verify.operations.reference.pytorch.lowering.table import named_arguments
from verify.operations.reference.pytorch.memory import Block, Place, size_of
from verify.operations.reference.pytorch.tensors import format_of, require_plain, values_of
from verify.operations.reference.trace import Guard

aten = torch.ops.aten
# These give other views of the same memory, or facts about its layout.
_LAYOUT_ONLY = ("_unsafe_view", "is_same_size", "sym_size", "sym_stride", "sym_numel")
_LIBRARIES = (f"{Path(torch.__file__).parent}{os.sep}", f"{Path(__file__).parents[3]}{os.sep}")


class Refusal(BaseException):
    """What cannot be traced. It is no `Exception`, so that the user's code cannot swallow it."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"{reason} ({users_line()})")


def users_line() -> str:
    frames = [f for f in traceback.extract_stack() if not f.filename.endswith("contextlib.py")]
    start = max(at for at, frame in enumerate(frames) if frame.name == "traced_part")
    own = [f for f in frames[start:] if not f.filename.startswith(_LIBRARIES)]
    if not own:
        is_backward = any(frame.name == "_engine_run_backward" for frame in frames[start:])
        return "in the gradient" if is_backward else "called by PyTorch"
    return f"{Path(own[-1].filename).name}, line {own[-1].lineno}: {own[-1].line}".rstrip(": ")


def tensors_in(tree: Any) -> list[Tensor]:
    return [leaf for leaf in pytree.tree_leaves(tree) if isinstance(leaf, Tensor)]


class Tracer(TorchDispatchMode):
    def __init__(self, has_float64: bool) -> None:
        """With no input in float64, that type in the reference stands for float32."""
        super().__init__()  # type: ignore[no-untyped-call]
        self.builder, self.guards, self._has_float64 = Builder(), list[Guard](), has_float64
        self.result: Any = None  # Of the operator that is being lowered.
        # None is a block of integers that were made during the trace, and depend on no float.
        self._blocks = weakref.WeakKeyDictionary[Any, Block | None]()
        self._borrowed: list[tuple[Any, Any]] = []  # The user's own blocks, with their old bytes.
        self._decomposing: list[Any] = []
        self._captured = 0

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Or PyTorch would import its compiler, which takes seconds."""
        return False

    # Tensors as symbols.

    def format_of(self, dtype: torch.dtype) -> Format:
        kind = format_of(dtype)
        return FLOAT32 if kind is FLOAT64 and not self._has_float64 else kind

    def is_traced(self, tensor: Tensor) -> bool:
        return tensor.is_floating_point() or self._block(tensor) is not None

    def _block(self, tensor: Tensor) -> Block | None:
        return self._blocks.get(tensor.untyped_storage())

    def add_input(self, name: str, tensor: Tensor) -> None:
        if tensor.is_floating_point() and tensor.numel():
            self.write(tensor, self._leaf(name, tensor))
            self._blocks[tensor.untyped_storage()].is_written = False  # type: ignore[union-attr]
        else:
            self._blocks[tensor.untyped_storage()] = None

    def is_written(self, tensor: Tensor) -> bool:
        block = self._block(tensor)
        return block is not None and block.is_written

    def _leaf(self, name: str, tensor: Tensor) -> Symbol:
        number = self.builder.input(name, values_of(tensor), format_of(tensor.dtype))
        return Symbol(self.builder, number, working(self.format_of(tensor.dtype)))

    def __call__(self, tensor: Tensor) -> Symbol:
        """What the tensor holds now."""
        if not tensor.numel():
            raise InputError("an empty tensor is not covered here")
        self._meet(tensor)
        if (block := self._block(tensor)) is None:
            own = tuple(slice(None) if step else slice(1) for step in tensor.stride())
            return constant(self.builder, values_of(tensor[own])).broadcast(tuple(tensor.shape))
        found = block.read(Place.of(tensor))
        found = Symbol(self.builder, found.number, working(self.format_of(tensor.dtype)))
        return -found if tensor.is_neg() else found

    def _meet(self, tensor: Tensor) -> None:
        """Floats from a closure or a global are inputs too."""
        require_plain(tensor)
        if tensor.layout != torch.strided:
            raise InputError("a sparse tensor is not covered here")
        if tensor.is_floating_point() and tensor.numel() and self._block(tensor) is None:
            self._captured += 1
            vector = self._leaf(f"captured {self._captured}", _whole(tensor))
            self._borrow(tensor)
            self._blocks[tensor.untyped_storage()] = Block(vector, tensor.element_size())

    def _borrow(self, tensor: Tensor) -> None:
        if (storage := tensor.untyped_storage()) not in self._blocks:
            self._borrowed.append((storage, storage.clone()))  # type: ignore[no-untyped-call]
            self._blocks[storage] = None

    def restore(self) -> None:
        """Undo any change to tensors that the function found for itself."""
        for storage, old in self._borrowed:
            now, then = (
                torch.empty(0, dtype=torch.uint8, device=s.device).set_(s) for s in (storage, old)
            )
            if not torch.equal(now, then):
                now.copy_(then)

    def write(self, tensor: Tensor, value: Symbol) -> None:
        if (block := self._block(tensor)) is None:
            rest = constant(self.builder, math.nan).broadcast((size_of(tensor),))
            if not (tensor.is_floating_point() or Place.of(tensor).covers(size_of(tensor))):
                rest = constant(self.builder, values_of(_whole(tensor)))
            block = self._blocks[tensor.untyped_storage()] = Block(rest, tensor.element_size())
        shape = tuple(tensor.shape)
        is_whole = value.node.size == tensor.numel()
        value = value.reshape(*shape) if is_whole else value.broadcast(shape)
        block.write(Place.of(tensor), value, size_of(tensor))

    def converted(self, value: Symbol, dtype: torch.dtype) -> Symbol:
        """As a cast in PyTorch does it."""
        if dtype == torch.bool:
            return ~formulas.is_zero(value)
        if not dtype.is_floating_point and value.kind is not INTEGER:
            value = formulas.truncated(value)
        return value.to(self.format_of(dtype))

    def fixed(self, tensor: Tensor) -> Tensor:
        """For integers that steer the function. The trace holds only for these values."""
        if tensor.numel() and self.is_traced(tensor) and (value := self(tensor)).facts.is_data:
            differs = ~formulas.equal(value, constant(self.builder, values_of(tensor)))
            self.guards.append(Guard(differs.reshape(-1).max(0).number, users_line()))
        return tensor

    def leaves(self, tensor: Tensor, how: str) -> None:
        """Its numbers are about to become Python's."""
        if not tensor.is_floating_point():
            self.fixed(tensor)
        elif tensor.numel() and self(tensor).facts.is_data:
            raise Refusal(f"{how} takes float data out of the trace; keep it in a tensor")

    # Operators.

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        try:
            with torch._C.DisableTorchFunction():
                return self._record(func, args, kwargs or {})
        except InputError as error:
            raise Refusal(f"{(self._decomposing or [func])[0]}: {error}") from None

    def _record(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        name, given = func.overloadpacket.__name__, tensors_in((args, kwargs))
        if torch.Tag.nondeterministic_seeded in func.tags and name not in LOWERINGS:
            raise InputError("a random draw has no truth; draw it first, and pass it in")
        if name == "lift_fresh" and args[0].is_floating_point() and args[0].numel():
            self.write(
                args[0], constant(self.builder, values_of(args[0]), self.format_of(args[0].dtype))
            )
        if func.is_view or name in _LAYOUT_ONLY or torch.Tag.inplace_view in func.tags:
            return self._view(func, args, kwargs)
        for tensor in given:
            self._meet(tensor)
        if name == "_local_scalar_dense":
            self.leaves(args[0], "item()")
            return func(*args, **kwargs)
        is_traced = any(map(self.is_traced, given))
        if func._schema.is_mutable:
            return self._mutate(func, args, kwargs, is_traced)

        result = func(*args, **kwargs)
        made = [own for own in tensors_in(result) if own.numel()]
        has_floats = any(own.is_floating_point() for own in (*given, *made))
        if (made or not tensors_in(result)) and (is_traced or has_floats):
            self._lower(func, args, kwargs, result, has_floats)
        for tensor in made:
            self._blocks.setdefault(tensor.untyped_storage(), None)
        return result

    def _view(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if func.overloadpacket is aten.set_ or (
            func.overloadpacket is aten.resize_ and args[0].numel()
        ):
            raise InputError("this operator is not covered")
        result = func(*args, **kwargs)
        if any(own.dtype != args[0].dtype for own in tensors_in(result)):
            if args[0].is_floating_point():
                raise InputError("it takes the bits of floats out of the trace")
            self.fixed(args[0])
            if result.is_floating_point():  # As fp8 is often stored.
                result = result.clone()
                self.write(result, constant(self.builder, values_of(result), FLOAT64))
        return result

    def _mutate(self, func: Any, args: Any, kwargs: dict[str, Any], is_traced: bool) -> Any:
        """An update in place is the plain operator, and then a copy."""
        arguments = named_arguments(func, args, kwargs)
        changed = [a for a in func._schema.arguments if a.alias_info and a.alias_info.is_write]
        targets = tensors_in([arguments[argument.name] for argument in changed])
        for tensor in targets:
            self._borrow(tensor)
        if not is_traced or (func.overloadpacket is aten.copy_ and not args[0].numel()):
            return func(*args, **kwargs)
        if func.overloadpacket is aten.copy_:
            value = self.converted(self(args[1]), args[0].dtype)
            self.write(
                args[0],
                value.broadcast(tuple(args[0].shape)) if value.ndim <= args[0].ndim else value,
            )
            return func(*args, **kwargs)
        name = func.overloadpacket.__name__
        plain = getattr(aten, name if name.endswith("__") else name.removesuffix("_"), None)
        if name.startswith("__i"):
            plain = getattr(aten, f"__{name[3:]}")
        is_out = all(argument.is_out for argument in changed)
        if func.namespace != "aten" or plain is None or not (is_out or name.endswith("_")):
            return self._decomposed(func, args, kwargs)
        with self:
            results = plain(
                *args, **{k: v for k, v in kwargs.items() if k not in {a.name for a in changed}}
            )
        for target, result in zip(targets, tensors_in(results), strict=True):
            if target.shape != result.shape:
                self._blocks[target.resize_(result.shape).untyped_storage()] = None
            with self:
                target.copy_(result)
        return (
            tuple(targets)
            if len(func._schema.returns) > 1
            else targets[0]
            if func._schema.returns
            else None
        )

    def _lower(
        self, func: Any, args: Any, kwargs: dict[str, Any], result: Any, has_floats: bool
    ) -> None:
        found: Any = NotImplemented
        if func.namespace == "aten" and (lowering := LOWERINGS.get(func.overloadpacket.__name__)):
            self.result = result
            found = lowering(self, named_arguments(func, args, kwargs))
        if found is NotImplemented:
            if not has_floats and func not in decomposition_table:
                for tensor in tensors_in((args, kwargs)):
                    self.fixed(tensor)
                return
            found = self._decomposed(func, args, kwargs)
        for tensor, value in zip(_listed(result), _listed(found), strict=True):
            if isinstance(tensor, Tensor) and tensor.numel() and value is not None:
                value = self(value) if isinstance(value, Tensor) else value
                self.write(tensor, value.to(self.format_of(tensor.dtype)))

    def _decomposed(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """PyTorch's own definition of an operator in terms of others, traced."""
        simpler = getattr(func, "impl_aten", None) or decomposition_table.get(func, func.decompose)
        found = NotImplemented
        if func not in self._decomposing:
            self._decomposing.append(func)
            try:
                with self:
                    found = simpler(*args, **kwargs)
            finally:
                self._decomposing.pop()
        if found is NotImplemented:
            raise InputError(
                "this operator is not covered"
                if not self._decomposing
                else f"it needs {func}, which is not covered"
            )
        return found

    @contextmanager
    def paused(self) -> Iterator[None]:
        with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction():
            yield


def _whole(tensor: Tensor) -> Tensor:
    return tensor.detach().as_strided((size_of(tensor),), (1,), 0)


def _listed(result: Any) -> list[Any]:
    return list(result) if isinstance(result, tuple | list) else [result]
