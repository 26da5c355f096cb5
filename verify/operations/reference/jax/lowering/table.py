"""JAX's primitives that are covered, by name."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])
Table = dict[str, Callable[[Any, Sequence[Any], Mapping[str, Any]], Any]]

# Each gets a symbol for each operand that is not empty. It returns one for each result, which
# has its elements in order or broadcasts to it. With NotImplemented, JAX works out the integers.
LOWERINGS: Table = {}
# These get the interpreter's values as they are, and return a list of such.
CONTROL: Table = {}


def _entered(table: Table, *names: str) -> Callable[[F], F]:
    """The function gets the interpreter, the operands, and the parameters that it names."""

    def register(function: F) -> F:
        parameters = inspect.signature(function).parameters.values()
        wanted = [own.name for own in parameters if own.kind is own.KEYWORD_ONLY]

        def lowering(t: Any, operands: Sequence[Any], options: Mapping[str, Any]) -> Any:
            return function(t, *operands, **{k: options[k] for k in wanted if k in options})

        table.update(dict.fromkeys(names, lowering))
        return function

    return register


lowers, controls = functools.partial(_entered, LOWERINGS), functools.partial(_entered, CONTROL)
