"""NumPy's functions that are covered. Any other may only work out integers."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from verify.operations.reference.refusals import uncovered_arguments

F = TypeVar("F", bound=Callable[..., Any])
Table = dict[Any, Callable[..., Any]]

# Each gets the tracer, NumPy's result and the arguments. It returns a symbol that has the result's
# elements in order or broadcasts to it. NotImplemented leaves integers as NumPy gave them.
LOWERINGS: Table = {}
# Each gets the tracer and the arguments, and returns the result.
DEFINITIONS: Table = {}
# Of the lowered ones, only these may give a view of an operand.
VIEWING = (
    np.array,
    np.asarray,
    np.asanyarray,
    np.ascontiguousarray,
    np.asfortranarray,
    np.astype,
    np.require,
    np.einsum,
)


def lowers(*functions: Any) -> Callable[[F], F]:
    def register(lowering: F) -> F:
        LOWERINGS.update(dict.fromkeys(functions, lowering))
        return lowering

    return register


def defines(*functions: Any) -> Callable[[F], F]:
    """A definition that asks for the `function` gets it."""

    def register(definition: F) -> F:
        signature = inspect.signature(definition)

        def checked(*args: Any, **kwargs: Any) -> Any:
            try:
                signature.bind(*args, **kwargs)
            except TypeError as error:
                raise uncovered_arguments(error) from None
            return definition(*args, **kwargs)

        for own in functions:
            named = {"function": own} if "function" in signature.parameters else {}
            DEFINITIONS[own] = functools.partial(checked, **named)
        return definition

    return register
