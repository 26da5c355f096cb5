"""What each tensor holds during a trace, as a symbol.

Floats are always traced. Integers and truth values are traced only if they depend on floats; the
others, such as masks, indices and lengths, are worked out by PyTorch and become constants.
"""

import itertools
import math
import weakref
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch import Tensor

from verify.errors import InputError
from verify.graph import formulas
from verify.graph.symbols import Symbol, constant, working
from verify.numerics.arrays import WORTH_A_LAUNCH
from verify.numerics.formats import INTEGER, Format
from verify.operations.reference.memory import Block
from verify.operations.reference.pytorch.tensors import (
    format_of,
    is_sparse,
    place_in_block,
    places_of,
    require_plain,
    size_of,
    stored,
    values_of,
    values_there,
)
from verify.operations.reference.recording import Recording, beyond_range
from verify.operations.reference.refusals import Refusal, users_line


class Contents(Recording):
    def __init__(self, given: Iterable[Format], result: Format | None) -> None:
        Recording.__init__(self, given, result)
        # None is a block of integers that depend on no float.
        self._blocks = weakref.WeakKeyDictionary[Any, Block | None]()
        self._borrowed: dict[Any, Any] = {}  # The user's own blocks, with their old bytes.
        self._captured = 0

    def format_of(self, dtype: torch.dtype) -> Format:
        return self.standing_for(format_of(dtype))

    def _block(self, tensor: Tensor) -> Block | None:
        return self._blocks.get(stored(tensor).untyped_storage())

    def is_traced(self, tensor: Tensor) -> bool:
        return stored(tensor).is_floating_point() or self._block(tensor) is not None

    def is_data(self, tensor: Tensor) -> bool:
        """Whether it depends on a float input."""
        return bool(tensor.numel()) and self.is_traced(tensor) and self(tensor).facts.is_data

    def is_written(self, tensor: Tensor) -> bool:
        block = self._block(tensor)
        return block is not None and block.is_written

    # Where tensors come from.

    def add_input(self, name: str, tensor: Tensor) -> None:
        self.own(tensor := stored(tensor))
        if tensor.is_floating_point() and tensor.numel():
            self.write(tensor, self._leaf(name, tensor)).is_written = False

    def own(self, tensor: Tensor) -> None:
        """It was made for the trace, so it need not be restored."""
        self._blocks.setdefault(stored(tensor).untyped_storage(), None)

    def _leaf(self, name: str, tensor: Tensor) -> Symbol:
        number = self.builder.input(name, values_there(tensor), format_of(tensor.dtype))
        return Symbol(self.builder, number, working(self.format_of(tensor.dtype)))

    def meet(self, tensor: Tensor) -> None:
        """Floats from a closure or a global are inputs too."""
        require_plain(tensor)
        tensor = stored(tensor)
        if not (tensor.is_floating_point() and tensor.numel()) or self._block(tensor) is not None:
            return
        if (storage := tensor.untyped_storage()) in self._blocks and storage not in self._borrowed:
            self.write(tensor, constant(self.builder, math.nan))
            return
        for other, block in self._blocks.items():
            is_inside = 0 <= storage.data_ptr() - other.data_ptr() < other.nbytes()
            if is_inside and block and other not in self._borrowed:
                raise InputError("its operand has left the trace and come back, as by DLPack")
        self._captured += 1
        whole = _whole(tensor)
        vector = self._leaf(f"captured {self._captured}", -whole if whole.is_neg() else whole)
        self.borrow(tensor)
        self._blocks[storage] = Block(vector)

    def borrow(self, tensor: Tensor) -> None:
        if (storage := stored(tensor).untyped_storage()) not in self._blocks:
            self._borrowed[storage] = storage.clone()  # type: ignore[no-untyped-call]
            self._blocks[storage] = None

    def restore(self) -> None:
        """Undo any change to tensors that the function found for itself."""
        for now, then in self.borrowed():
            if not torch.equal(now, then):
                now[:] = then

    def borrowed(self) -> Iterator[tuple[Tensor, Tensor]]:
        """The bytes of each block that the function found for itself, as they are and were."""
        for pair in self._borrowed.items():
            now, then = (torch.empty(0, dtype=torch.uint8, device=s.device).set_(s) for s in pair)
            yield now[: len(then)], then

    # Reading and writing.

    def __call__(self, tensor: Tensor) -> Symbol:
        """What the tensor holds now. A sparse one is made dense."""
        if not tensor.numel():
            raise InputError("an empty tensor is not covered here")
        self.meet(tensor)
        kind = working(self.format_of(tensor.dtype))
        if is_sparse(tensor):
            found = constant(self.builder, 0, kind).broadcast((tensor.numel(),))
            if (values := stored(tensor)).numel():
                places = constant(self.builder, places_of(tensor))
                found = found.scatter_add(places, self(values).reshape(-1), 0)
            return found.reshape(*tensor.shape)
        if (block := self._block(tensor)) is None:
            own = tensor[tuple(slice(None) if step else slice(1) for step in tensor.stride())]
            if own.dtype is torch.bool and own.numel() >= WORTH_A_LAUNCH:
                found = Symbol(self.builder, self.builder.mask(values_there(own)), INTEGER)
            else:
                found = constant(self.builder, values_of(own))
            return found.broadcast(tuple(tensor.shape))
        found = Symbol(self.builder, block.read(place_in_block(tensor)).number, kind)
        return -found if tensor.is_neg() else found

    def write(self, tensor: Tensor, value: Symbol) -> Block:
        """The value has the tensor's elements in order, or broadcasts to its shape."""
        place, size = place_in_block(tensor), size_of(tensor)
        if (block := self._block(tensor)) is None and place.covers(size):
            block = Block(value)
        elif block is None:
            is_unset = tensor.is_floating_point()
            rest = constant(self.builder, math.nan if is_unset else values_of(_whole(tensor)))
            block = Block(rest.broadcast((size,)))
        is_whole = value.node.size == tensor.numel()
        value = value.reshape(*place.shape) if is_whole else value.broadcast(place.shape)
        block.write(place, -value if tensor.is_neg() else value, size)
        self._blocks[tensor.untyped_storage()] = block
        return block

    # The gradient of a loop over slices copies a whole tensor at each step, or adds one that is
    # zero outside a slice. These two leave the rest unread, so that the graph's work stays in
    # proportion to the number of steps. Each says whether it could.

    def write_copy(self, tensor: Tensor, source: Tensor) -> bool:
        block = self._block(source)
        if not (block and block.has_parts and _are_alike(tensor, source)):
            return False
        self._blocks[tensor.untyped_storage()] = block.copy()
        return True

    def write_sum(self, tensor: Tensor, a: Tensor, b: Tensor) -> bool:
        for whole, other in itertools.permutations(map(self._block, (a, b))):
            if whole and other and (part := other.lone_part) and _are_alike(tensor, a, b):
                (place, value), kind = part, self.format_of(tensor.dtype)
                old = whole.read(place)
                block = self._blocks[tensor.untyped_storage()] = whole.copy()
                block.write(
                    place,
                    value if old.is_zeros else (value + value.at(old.number)).to(kind),
                    size_of(tensor),
                )
                return True
        return False

    def converted(self, tensor: Tensor, dtype: torch.dtype) -> Symbol:
        """As a cast in PyTorch does it."""
        value = self(tensor)
        if dtype == torch.bool:
            return value if tensor.dtype == dtype else ~formulas.is_zero(value)
        if not dtype.is_floating_point:
            if dtype != tensor.dtype and self.is_traced(tensor):
                require_in_range(tensor, dtype)
            value = value if value.kind is INTEGER else formulas.truncated(value)
        return value.to(self.format_of(dtype))

    # Where numbers go.

    def fixed(self, tensor: Tensor) -> Tensor:
        """For integers that steer the function. The trace holds only for these values."""
        if self.is_data(tensor):
            self.guard(self(tensor), values_of(tensor), users_line())
        return tensor

    def leaves(self, tensor: Tensor, how: str) -> None:
        """Its numbers are about to become Python's."""
        if not (tensor := stored(tensor)).is_floating_point():
            self.fixed(tensor)
        elif self.is_data(tensor):
            raise Refusal(f"{how} takes float data out of the trace; keep it in a tensor")


def require_in_range(exact: Tensor, dtype: torch.dtype) -> None:
    whole, limits = exact.double().trunc(), torch.iinfo(dtype)
    if ((whole < limits.min) | (whole > limits.max)).any():
        raise beyond_range(dtype)


def _are_alike(first: Tensor, *others: Tensor) -> bool:
    """Whether each fills its own block, in one order and type."""
    place = place_in_block(first)
    return all(
        (own.dtype, own.is_neg(), place_in_block(own)) == (first.dtype, False, place)
        and place.covers(size_of(own))
        for own in (first, *others)
    )


def _whole(tensor: Tensor) -> Tensor:
    return tensor.detach().as_strided((size_of(tensor),), (1,), 0)
