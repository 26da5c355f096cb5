"""Runs an elementwise function of arrays as one compiled loop, with no arrays in between.

The function is written for NumPy, and is traced. It may reduce over all elements, and return those
numbers. It may branch on `any()` and `all()`: the loop then checks each answer that the trace
assumed, and if one was wrong, the function is traced again. No code depends on a shape.

Arithmetic gives NumPy's bits, but for the signs of zeros that tie. Sums are taken in another order,
and functions are evaluated in other ways. The loop runs on the device that has the arrays.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from verify.backends.fusion import loops
from verify.backends.fusion.programs import DTYPES, Compiled, Program
from verify.backends.fusion.tracing import Element, Reduction, Trace

F = TypeVar("F", bound=Callable[..., Any])

_TYPES = {dtype: name for name, dtype in DTYPES.items()}
_STATIC, _HOST = (bool, int, float), (np.ndarray, np.generic)
_KEPT = 4096  # Traces, for each function.


class _Variant(NamedTuple):
    """For one set of answers."""

    loop: Compiled
    answers: tuple[bool, ...]
    questions: list[int]  # The places of their counts among the reductions.
    rebuild: Callable[[Sequence[Any], Sequence[Any]], Any]  # From the arrays and the numbers.


class _Foreign(Exception):
    """An array is empty, or is an element of another trace, which then takes this function in."""


def fused(function: F) -> F:
    """Its positional arguments are arrays of floats or truth values, in any tuples, and broadcast.

    Python's numbers and None among them, and all keywords, are fixed for a trace. A number that
    varies with the data should be NumPy's. It returns arrays of the full shape and numbers, in any
    tuples. An argument that it only passes on comes back as it is.
    """

    @functools.lru_cache(_KEPT)
    def variants(*_: object) -> dict[tuple[bool, ...] | None, _Variant]:
        return {}  # By their answers. None has the last that was right.

    @functools.wraps(function)
    def call(*arguments: Any, **fixed: Any) -> Any:
        arrays = list[Any]()
        try:
            form = _form(arguments, arrays)
        except _Foreign:
            return function(*arguments, **fixed)
        gpus = [x for x in arrays if not isinstance(x, np.ndarray)]
        gpu = gpus[0].device.id if gpus else None
        known, answers = variants(form, gpu, *fixed.items()), tuple[bool, ...]()
        variant = known.get(None)
        while True:
            if not variant:
                bound = functools.partial(function, **fixed)
                variant = _traced(bound, arguments, answers, _compiler(gpu))
                known[variant.answers] = variant
            made, numbers = variant.loop(arrays)
            answers = tuple([numbers[at] > 0 for at in variant.questions])
            if answers == variant.answers:  # If not, one more of them is right the next time.
                known[None] = variant
                return variant.rebuild(arrays + made, numbers)
            variant = known.get(answers)

    return cast(F, call)


def _compiler(gpu: int | None) -> Callable[[Program], Compiled]:
    if gpu is None:
        return loops.compiled
    from verify.backends.fusion import launches

    return launches.compiled


def _is_array(x: Any) -> bool:
    return isinstance(x, _HOST) or hasattr(type(x), "__cuda_array_interface__")


def _form(tree: tuple[Any, ...], arrays: list[Any]) -> tuple[Any, ...]:
    """All of it but its arrays, which are listed."""
    found = list[Any]()
    for own in tree:
        if own is None:
            found.append(None)
        elif isinstance(own, tuple):
            found.append(_form(own, arrays))
        elif type(own) in _STATIC:
            found.append(repr(own))  # 0, 0.0, -0.0 and False are equal.
        elif _is_array(own) and own.size:
            arrays.append(np.asarray(own) if isinstance(own, np.generic) else own)
            found.append(_TYPES[own.dtype])
        else:
            raise _Foreign
    return tuple(found)


def _like(tree: tuple[Any, ...]) -> Callable[[Iterator[Any] | list[Any]], Any]:
    return getattr(tree, "_make", tuple)


def _traced(
    function: Callable[..., Any],
    arguments: Any,
    answers: Sequence[bool],
    compiled: Callable[[Program], Compiled],
) -> _Variant:
    trace = Trace(answers)

    def symbolic(tree: Any) -> Any:
        if isinstance(tree, tuple):
            return _like(tree)(map(symbolic, tree))
        return trace.input(_TYPES[tree.dtype]) if _is_array(tree) else tree

    def reader(tree: Any) -> Callable[[Sequence[Any], Sequence[Any]], Any]:
        if isinstance(tree, Element):
            place = trace.stored(tree)
            return lambda arrays, _: arrays[place]
        if isinstance(tree, Reduction):
            at, convert = trace.reduced(tree), tree.convert
            return lambda _, numbers: convert(numbers[at])
        if isinstance(tree, tuple):
            make, parts = _like(tree), list(map(reader, tree))
            return lambda arrays, numbers: make([part(arrays, numbers) for part in parts])
        return lambda *_: tree

    rebuild = reader(function(*symbolic(arguments)))
    return _Variant(compiled(trace.program()), tuple(trace.given), trace.questions, rebuild)
