"""ATen's operators that are lowered by name. The rest go by PyTorch's decompositions."""

import inspect
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import torch
from torch import Tensor

from verify.graph.symbols import Symbol, constant, working

if TYPE_CHECKING:
    from verify.operations.reference.pytorch.tracer import Tracer

F = TypeVar("F", bound=Callable[..., Any])
Number = Tensor | float

# Each returns a symbol or a traced tensor for each result, or NotImplemented.
LOWERINGS: dict[str, Callable[["Tracer", dict[str, Any]], Any]] = {}


def lowers(*names: str) -> Callable[[F], F]:
    """The function gets the tracer, and those of the operator's arguments that it names."""

    def register(function: F) -> F:
        wanted = list(inspect.signature(function).parameters)[1:]

        def lowering(tracer: "Tracer", arguments: dict[str, Any]) -> Any:
            return function(tracer, **{k: arguments[k] for k in wanted if k in arguments})

        LOWERINGS.update(dict.fromkeys(names, lowering))
        return function

    return register


def named_arguments(func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    """With the defaults, and with `self` or `input` as `x`."""
    found = {own.name: own.default_value for own in func._schema.arguments}
    found |= dict(zip(found, args, strict=False)) | kwargs
    return found | {"x": found.get("self", found.get("input")), "operator": func}


def first_result(t: "Tracer") -> Tensor:
    results = t.result if isinstance(t.result, tuple | list) else [t.result]
    found: Tensor = next(own for own in results if own is not None)
    return found


def operand(t: "Tracer", x: Number, dtype: torch.dtype | None = None, wide: bool = False) -> Symbol:
    """In that type, by default the result's. `wide` keeps a scalar in the working type."""
    dtype = dtype or first_result(t).dtype
    kind = t.format_of(dtype)
    if not isinstance(x, Tensor):
        return constant(t.builder, x, working(kind) if wide else kind)
    return t(x).to(kind) if x.dtype == dtype else t.converted(t(x), dtype)


def promoted(t: "Tracer", a: Number, b: Number) -> tuple[Symbol, Symbol]:
    """In the type that PyTorch compares them in."""
    dtype = torch.result_type(a, b)
    return operand(t, a, dtype), operand(t, b, dtype)


def axes_of(x: Symbol, dim: int | Sequence[int] | None) -> list[int]:
    """No axis means all of them."""
    listed = [dim] if isinstance(dim, int) else dim
    return [axis % x.ndim for axis in listed] if listed and x.ndim else list(range(x.ndim))


def at_least_1d(x: Symbol) -> Symbol:
    return x if x.ndim else x.reshape(1)
