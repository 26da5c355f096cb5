"""Four binary64 lanes as one Numba value, which LLVM keeps in a vector register.

Every operation is the IEEE 754 one, lane by lane, with no fast-math flag: nothing is contracted
or reordered. The functions exist only in compiled code. None checks its indices.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

WIDTH = 4

_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_POSITION = ir.IntType(32)

# The type of such a value, in the annotations of compiled functions.
Lanes = Any
_Typing = tuple[Any, Callable[..., Any]]


class _LanesType(types.Type):  # type: ignore[misc]
    pass


_LANES = _LanesType("Lanes")
register_model(_LanesType)(
    lambda manager, numba_type: models.PrimitiveModel(manager, numba_type, _VECTOR)
)


def _intrinsic(typing: Callable[..., _Typing]) -> Callable[..., Any]:
    function: Callable[..., Any] = intrinsic(typing)
    return function


def _llvm(name: str) -> Callable[..., Any]:
    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        own = values[0].type
        kind = ir.FunctionType(own, [own] * len(values))
        suffix = f"v{WIDTH}" if own == _VECTOR else ""
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.{suffix}f64")
        return builder.call(function, values)

    return emit


@_intrinsic
def fma(_typing: Any, a: Any, b: Any, c: Any) -> _Typing:
    """a b + c, rounded once. Also of single binary64 numbers."""
    return a(a, a, a), _llvm("fma")


@_intrinsic
def magnitude(_typing: Any, a: Any) -> _Typing:
    """|a|."""
    return _LANES(_LANES), _llvm("fabs")


@_intrinsic
def power_below(_typing: Any, a: Any, least: Any) -> _Typing:
    """The power of two at or below |a|, or `least` if that is more."""

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        bits = ir.VectorType(ir.IntType(64), WIDTH)
        exponents = builder.and_(builder.bitcast(values[0], bits), bits([0x7FF << 52] * WIDTH))
        power = builder.bitcast(exponents, _VECTOR)
        return builder.select(builder.fcmp_ordered("<", power, values[1]), values[1], power)

    return _LANES(_LANES, _LANES), emit


@_intrinsic
def zero_if_less(_typing: Any, a: Any, size: Any, least: Any) -> _Typing:
    """a, or 0 where `size` is less than `least`."""

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *values[1:]), _VECTOR(None), values[0])

    return _LANES(_LANES, _LANES, _LANES), emit


@_intrinsic
def negated(_typing: Any, a: Any) -> _Typing:
    """-a. Also of a single binary64 number."""
    return a(a), lambda _context, builder, _signature, values: builder.fneg(values[0])


@_intrinsic
def splat(_typing: Any, value: Any) -> _Typing:
    """One number in every lane."""

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        vector = ir.Constant(_VECTOR, ir.Undefined)
        for lane in range(WIDTH):
            vector = builder.insert_element(vector, values[0], _POSITION(lane))
        return vector

    return _LANES(types.float64), emit


def _addresses(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    first = builder.gep(data, [values[1]])
    return [builder.gep(first, [_POSITION(lane)]) for lane in range(WIDTH)]


@_intrinsic
def item(_typing: Any, array: Any, index: Any) -> _Typing:
    """One element of a contiguous array, without Numba's test for a negative index."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_addresses(context, builder, signature, values)[0])

    return array.dtype(array, types.intp), emit


@_intrinsic
def load(_typing: Any, array: Any, index: Any, count: Any) -> _Typing:
    """Up to `count` elements of a contiguous array from a flat index; zeros in the other lanes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        addresses, count = _addresses(context, builder, signature, values), values[2]
        result = cgutils.alloca_once(builder, _VECTOR)
        with builder.if_else(builder.icmp_signed(">=", count, count.type(WIDTH))) as (full, part):
            with full:
                whole = builder.bitcast(addresses[0], _VECTOR.as_pointer())
                builder.store(builder.load(whole, align=8), result)
            with part:
                builder.store(ir.Constant(_VECTOR, None), result)
                for lane in range(WIDTH - 1):
                    with builder.if_then(builder.icmp_signed(">", count, count.type(lane))):
                        element = builder.load(addresses[lane])
                        grown = builder.insert_element(
                            builder.load(result), element, _POSITION(lane)
                        )
                        builder.store(grown, result)
        return builder.load(result)

    return _LANES(array, types.intp, types.intp), emit


@_intrinsic
def store(_typing: Any, array: Any, index: Any, count: Any, lanes: Any) -> _Typing:
    """Write up to `count` lanes to a contiguous array from a flat index."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        addresses, (count, vector) = _addresses(context, builder, signature, values), values[2:]
        with builder.if_else(builder.icmp_signed(">=", count, count.type(WIDTH))) as (full, part):
            with full:
                builder.store(vector, builder.bitcast(addresses[0], _VECTOR.as_pointer()), align=8)
            with part:
                for lane in range(WIDTH - 1):
                    with builder.if_then(builder.icmp_signed(">", count, count.type(lane))):
                        element = builder.extract_element(vector, _POSITION(lane))
                        builder.store(element, addresses[lane])
        return context.get_dummy_value()

    return types.void(array, types.intp, types.intp, _LANES), emit


def _define(python_operator: Callable[..., Any], instruction: str) -> None:
    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return getattr(builder, instruction)(*values)

    apply = _intrinsic(lambda _typing, a, b: (_LANES(_LANES, _LANES), emit))
    overload(python_operator)(lambda a, b: (lambda a, b: apply(a, b)) if a == b == _LANES else None)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
