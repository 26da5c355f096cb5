"""Complex numbers inside a function, as in rotary embeddings, by their real and imaginary parts."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from verify.errors import InputError
from verify.operations.reference.pytorch.lowering.table import name_of, rerun
from verify.operations.reference.pytorch.tensors import stored

if TYPE_CHECKING:
    from verify.operations.reference.pytorch.tracer import Tracer

Parts = tuple[Any, Any]

# These act on each part by itself. Their other operands are indices, masks and sizes.
_LINEAR = (
    *("cat", "stack", "index", "index_select", "gather", "flip", "roll", "repeat", "tril", "triu"),
    *("neg", "sum", "mean", "cumsum", "slice_backward", "select_backward", "where"),
    *("index_put", "_index_put_impl", "index_add", "scatter_add"),
)
_BILINEAR = ("mm", "bmm", "mv")


def _parts(x: Any, dtype: torch.dtype) -> Parts:
    if not isinstance(x, Tensor):
        return x.real, x.imag
    if not x.is_complex():
        return x.to(dtype), 0
    real, imaginary = stored(x).to(dtype).unbind(-1)
    return real, -imaginary if x.is_conj() else imaginary


def _product(a: Parts, b: Parts, times: Callable[..., Any] = torch.mul) -> Parts:
    def term(x: Any, y: Any) -> Any:
        return 0 if any(not isinstance(own, Tensor) and own == 0 for own in (x, y)) else times(x, y)

    return term(a[0], b[0]) - term(a[1], b[1]), term(a[0], b[1]) + term(a[1], b[0])


def _quotient(a: Parts, b: Parts) -> Parts:
    real, imaginary = _product(a, (b[0], -b[1]))
    square = b[0] * b[0] + b[1] * b[1]
    return real / square, imaginary / square


def _polar(size: Tensor, angle: Tensor) -> Parts:
    return size * angle.cos(), size * angle.sin()


def _formula(arguments: dict[str, Any], dtype: torch.dtype) -> Parts:
    def parts(*names: str) -> Parts:
        return _parts(next(arguments[k] for k in names if k in arguments), dtype)

    def on_part(at: int) -> Any:
        def part(x: Tensor) -> Tensor:
            found = _parts(x, dtype)[at] if x.is_complex() or x.is_floating_point() else x
            return found if isinstance(found, Tensor) else torch.zeros_like(x, dtype=dtype)

        return rerun(pytree.tree_map_only(Tensor, part, arguments) | {"dtype": None})

    match name_of(arguments["operator"]):
        case "complex":
            return arguments["real"], arguments["imag"]
        case "polar":
            return _polar(arguments["abs"], arguments["angle"])
        case "clone" | "_to_copy":
            return parts("x")
        case "_conj_physical":
            return parts("x")[0], -parts("x")[1]
        case "zeros" | "zeros_like" | "new_zeros" | "zero" | "_efficientzerotensor":
            return 0, 0
        case "ones" | "ones_like" | "new_ones":
            return 1, 0
        case "empty" | "empty_like" | "new_empty" | "empty_strided" | "new_empty_strided":
            return torch.nan, torch.nan
        case "add" | "sub" as name if arguments["alpha"] == 1:
            a, b = parts("x"), parts("other")
            return (a[0] + b[0], a[1] + b[1]) if name == "add" else (a[0] - b[0], a[1] - b[1])
        case "mul":
            return _product(parts("x"), parts("other"))
        case "div":
            return _quotient(parts("x"), parts("other"))
        case "exp":
            return _polar(parts("x")[0].exp(), parts("x")[1])
        case "abs":
            return torch.hypot(*parts("x")), 0
        case "sgn":
            size = torch.hypot(*(a := parts("x")))
            return torch.where(size == 0, 0, a[0] / size), torch.where(size == 0, 0, a[1] / size)
        case name if name in _BILINEAR:
            return _product(parts("x"), parts("mat2", "vec"), arguments["operator"])
        case name if name in _LINEAR:
            return on_part(0), on_part(1)
    raise InputError("this operator is not covered on complex numbers")


def _write(t: Tracer, target: Tensor, parts: Parts) -> None:
    """A real target takes the real part."""
    if not (target.is_complex() or target.is_floating_point()):
        raise InputError("a cast from complex numbers to integers is not covered")
    numbers = stored(target)
    with t:
        real, imaginary = (
            own if isinstance(own, Tensor) else numbers.new_full((), own) for own in parts
        )
        imaginary = -imaginary if target.is_conj() else imaginary
    values = [t.converted(own, numbers.dtype) for own in (real, imaginary)]
    places = numbers.unbind(-1) if target.is_complex() else [numbers]
    for place, value in zip(places, values, strict=False):
        t.write(place, value)


def lowering(t: Tracer, arguments: dict[str, Any]) -> None:
    result = t.result
    dtype = result.dtype.to_real() if isinstance(result, Tensor) else torch.float32
    with t:
        parts = _formula(arguments, dtype)
    _write(t, result, parts)


def copy(t: Tracer, target: Tensor, source: Tensor) -> None:
    if target.numel():
        with t:
            parts = _parts(source, target.dtype.to_real())
        _write(t, target, parts)
    target.copy_(source)
