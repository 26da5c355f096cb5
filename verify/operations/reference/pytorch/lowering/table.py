"""ATen's operators that are lowered by name. The rest go by PyTorch's decompositions."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import torch
from torch import Tensor

from verify.graph.symbols import Symbol, constant, working
from verify.operations.reference.pytorch.tensors import tensors_in

if TYPE_CHECKING:
    from verify.operations.reference.pytorch.tracer import Tracer

F = TypeVar("F", bound=Callable[..., Any])
Number = Tensor | float

# Each returns a symbol or a traced tensor for each result, or NotImplemented. None leaves
# a result as it is. If it is unwritten, integers are then a constant, and floats have no truth.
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


def defines(*names: str) -> Callable[[F], F]:
    """The function is written in PyTorch, and is traced. It gets its floats in 32 bits or more,
    and may ask for the `result_type` and the `tracer`."""

    def register(function: F) -> F:
        wanted = list(inspect.signature(function).parameters)

        def lowering(tracer: "Tracer", arguments: dict[str, Any]) -> Any:
            arguments = arguments | {"result_type": first_result(tracer).dtype, "tracer": tracer}
            with tracer:
                return function(**{k: _widened(arguments[k]) for k in wanted if k in arguments})

        LOWERINGS.update(dict.fromkeys(names, lowering))
        return function

    return register


def _widened(x: Any) -> Any:
    is_narrow = isinstance(x, Tensor) and x.is_floating_point() and x.element_size() < 4
    return x.float() if is_narrow else x


def gradients_of(
    function: Callable[..., Tensor], cotangent: Tensor, *inputs: Tensor
) -> Sequence[Tensor]:
    """For a definition of a backward operator. Those run below autograd, so it is let in again."""
    keys, guard = torch._C.DispatchKey, torch._C._SetExcludeDispatchKeyGuard
    with (
        guard(keys.AutogradFunctionality, False),
        guard(keys.ADInplaceOrView, False),
        torch.enable_grad(),
    ):
        leaves = [own.detach().requires_grad_() for own in inputs]
        y = function(*leaves)
        return torch.autograd.grad(y, leaves, cotangent.reshape(y.shape), materialize_grads=True)


def name_of(operator: Any) -> str:
    name: str = operator.overloadpacket.__name__
    return name


def rerun(arguments: dict[str, Any]) -> Any:
    """The operator, on arguments as `named_arguments` gives them."""
    listed = (operator := arguments["operator"])._schema.arguments
    by_name = {own.name: arguments[own.name] for own in listed if own.kwarg_only}
    return operator(*(arguments[own.name] for own in listed if not own.kwarg_only), **by_name)


def as_run(t: "Tracer", *given: Any) -> None:
    """An integer result is taken as PyTorch gave it, for as long as its operands stay the same."""
    for own in tensors_in(given):
        t.fixed(own)


def numbered(like: Tensor, start: int = 0) -> Tensor:
    """Each element's own flat index."""
    count, device = like.numel(), like.device
    return torch.arange(start, start + count, dtype=torch.float64, device=device).view(like.shape)


@functools.cache
def _defaults(func: Any) -> dict[str, Any]:
    return {own.name: own.default_value for own in func._schema.arguments}


def named_arguments(func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    """With the defaults, and with `self` or `input` as `x`."""
    defaults = _defaults(func)
    found = defaults.copy()
    found.update(zip(defaults, args, strict=False), **kwargs)
    found.update(x=found.get("self", found.get("input")), operator=func)
    return found


def first_result(t: "Tracer") -> Tensor:
    results = t.result if isinstance(t.result, tuple | list) else [t.result]
    found: Tensor = next(own for own in results if own is not None)
    return found


def operand(t: "Tracer", x: Number, dtype: torch.dtype | None = None, wide: bool = False) -> Symbol:
    """In that type, by default the result's. `wide` keeps a scalar in the working type."""
    dtype = dtype or first_result(t).dtype
    kind = t.format_of(dtype)
    if not isinstance(x, Tensor):
        x = x if dtype.is_floating_point else bool(x) if dtype == torch.bool else int(x)
        return constant(t.builder, x, working(kind) if wide else kind)
    return t.converted(x, dtype)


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
