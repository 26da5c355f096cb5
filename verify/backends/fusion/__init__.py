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
_ARE_ARRAYS: dict[type, bool] = {}
_NO_ANSWERS: tuple[bool, ...] = ()

# From the arrays, and the reductions.
_Reader = Callable[[Sequence[Any], Sequence[Any]], Any]


class _Variant(NamedTuple):
    """For one set of answers."""

    loop: Compiled
    answers: tuple[bool, ...]
    questions: list[int]  # The places of their counts among the reductions.
    rebuild: _Reader


class _Foreign(Exception):
    """An array is empty, or is an element of another trace, which then takes this function in."""


def fused(function: F) -> F:
    """Its positional arguments are arrays of floats or truth values, in any tuples, and broadcast.

    Python's numbers and None among them, and all keywords, are fixed for a trace. A number that
    varies with the data should be NumPy's. It returns arrays of the full shape and numbers, in any
    tuples. An argument that it only passes on comes back as it is.
    """
    variants = _table()

    @functools.wraps(function)
    def call(*arguments: Any, **fixed: Any) -> Any:
        try:
            return _call(function, variants, None, *arguments, **fixed)
        except _Foreign:
            return function(*arguments, **fixed)

    return cast(F, call)


def along_axes(function: Callable[..., Any]) -> Callable[..., Any]:
    """As `fused`, for a function that returns only reductions, and does not branch on any.

    It gains a first argument: the axes along which they are taken, and which they keep. An `argmax`
    counts along those axes, in C order, up to a multiple of their size.
    """
    return functools.wraps(function)(functools.partial(_call, function, _table()))


def usually(answer: Any) -> Any:
    """Marks an `any()` that is seldom false, so that its first trace is likely to be right."""
    return answer._replace(is_usual=True) if isinstance(answer, Reduction) else answer


def _table() -> Callable[..., dict[tuple[bool, ...] | None, _Variant]]:
    """Variants by their answers. None has the last that was right."""
    return functools.lru_cache(_KEPT)(lambda *_: {})


def _call(
    function: Callable[..., Any],
    variants: Callable[..., dict[tuple[bool, ...] | None, _Variant]],
    axes: tuple[int, ...] | None,
    /,
    *arguments: Any,
    **fixed: Any,
) -> Any:
    arrays: list[Any] = []
    form, gpu = _form(arguments, arrays), None
    for x in arrays:
        if type(x) is not np.ndarray:
            gpu = x.device.id
            break
    known = variants(form, gpu, *fixed.items())
    variant, answers = known.get(None), _NO_ANSWERS
    while True:
        if not variant:
            bound = functools.partial(function, **fixed)
            variant = _traced(bound, arguments, answers, _compiler(gpu), axes is None)
            known[variant.answers] = variant
        made, numbers = variant.loop(arrays, axes)
        answers = tuple([numbers[at] > 0 for at in variant.questions])
        if answers == variant.answers:  # If not, one more of them is right the next time.
            known[None] = variant
            return variant.rebuild(arrays + made, numbers)
        variant = known.get(answers)


def _compiler(gpu: int | None) -> Callable[[Program], Compiled]:
    if gpu is None:
        return loops.compiled
    from verify.backends.fusion import launches

    return launches.compiled


def _is_array(x: Any) -> bool:
    if (kind := type(x)) not in _ARE_ARRAYS:
        _ARE_ARRAYS[kind] = issubclass(kind, _HOST) or hasattr(kind, "__cuda_array_interface__")
    return _ARE_ARRAYS[kind]


def _form(tree: tuple[Any, ...], arrays: list[Any]) -> tuple[Any, ...]:
    """All of it but its arrays, which are listed."""
    found: list[Any] = []
    for own in tree:
        if own is None:
            found.append(None)
        elif isinstance(own, tuple):
            found.append(_form(own, arrays))
        elif type(own) in _STATIC:
            found.append(repr(own))  # 0, 0.0, -0.0 and False are equal.
        elif _is_array(own) and own.size:
            arrays.append(np.asarray(own) if isinstance(own, _HOST) else own)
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
    gives_numbers: bool,
) -> _Variant:
    trace = Trace(answers)

    def symbolic(tree: Any) -> Any:
        if isinstance(tree, tuple):
            return _like(tree)(map(symbolic, tree))
        return trace.input(_TYPES[tree.dtype]) if _is_array(tree) else tree

    def reader(tree: Any) -> _Reader:
        if isinstance(tree, Element):
            place = trace.stored(tree)
            return lambda arrays, _: arrays[place]
        if isinstance(tree, Reduction):
            at, convert = trace.reduced(tree), tree.convert
            return lambda _, numbers: convert(numbers[at]) if gives_numbers else numbers[at]
        if isinstance(tree, tuple):
            make, parts = _like(tree), list(map(reader, tree))
            return lambda arrays, numbers: make([part(arrays, numbers) for part in parts])
        return lambda *_: tree

    rebuild = reader(function(*symbolic(arguments)))
    if not gives_numbers and (trace.questions or trace.program().stores):
        raise TypeError("along axes, a function may neither branch nor store")
    return _Variant(compiled(trace.program()), tuple(trace.given), trace.questions, rebuild)
