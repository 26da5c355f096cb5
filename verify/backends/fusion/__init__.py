"""Runs an elementwise function of arrays as one compiled loop, with no arrays in between.

The function is written for NumPy, and is traced. It may reduce over all elements, and return those
numbers. It may branch on `any()` and `all()`: the loop then checks each answer that the trace
assumed, and if one was wrong, the function is traced again. No code depends on a shape.

Arithmetic gives NumPy's bits, but for the signs of zeros that tie. Sums are taken in another order,
and functions are evaluated in other ways. On a GPU's arrays, the function runs as it is written.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from verify.backends.fusion import loops
from verify.backends.fusion.programs import BOOL, FLOAT, Program
from verify.backends.fusion.tracing import Element, Reduction, Trace

F = TypeVar("F", bound=Callable[..., Any])

_TYPES = {np.dtype(np.float64): FLOAT, np.dtype(np.bool_): BOOL}
_STATIC = (type(None), bool, int, float)
_KEPT = 4096  # Traces, for each function.


class _Variant(NamedTuple):
    """For one set of answers."""

    program: Program
    loop: loops.Loop
    answers: tuple[bool, ...]
    questions: list[int]  # The places of their counts among the reductions.
    rebuild: Callable[[Sequence[Any], Sequence[Any]], Any]  # From the arrays and the numbers.


class _Foreign(Exception):
    """An array is empty, or is not the host's."""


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
        known, answers = variants(form, *fixed.items()), tuple[bool, ...]()
        variant = known.get(None)
        while True:
            variant = variant or _traced(functools.partial(function, **fixed), arguments, answers)
            known[variant.answers] = variant
            made, numbers = loops.run(variant.loop, variant.program, arrays)
            answers = tuple([numbers[at] > 0 for at in variant.questions])
            if answers == variant.answers:  # If not, one more of them is right the next time.
                known[None] = variant
                return variant.rebuild(arrays + made, numbers)
            variant = known.get(answers)

    return cast(F, call)


def _form(tree: Any, arrays: list[Any]) -> Any:
    """All of it but its arrays, which are listed."""
    if isinstance(tree, tuple):
        return tuple([own if own is None else _form(own, arrays) for own in tree])
    if isinstance(tree, np.ndarray | np.generic) and tree.size:
        arrays.append(np.asarray(tree))
        return _TYPES[tree.dtype]
    if isinstance(tree, _STATIC):
        return repr(tree)  # 0, 0.0, -0.0 and False are equal.
    raise _Foreign  # It may be an element of a trace too, which then takes this function in.


def _like(tree: tuple[Any, ...]) -> Callable[[Iterator[Any] | list[Any]], Any]:
    return getattr(tree, "_make", tuple)


def _traced(function: Callable[..., Any], arguments: Any, answers: Sequence[bool]) -> _Variant:
    trace = Trace(answers)

    def symbolic(tree: Any) -> Any:
        if isinstance(tree, tuple):
            return _like(tree)(map(symbolic, tree))
        is_array = isinstance(tree, np.ndarray | np.generic)
        return trace.input(_TYPES[tree.dtype]) if is_array else tree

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
    program = trace.program()
    return _Variant(program, loops.compiled(program), tuple(trace.given), trace.questions, rebuild)
