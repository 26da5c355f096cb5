"""Finds arithmetic that NumPy does on a JAX function's arrays, which no jaxpr shows.

Its rounding errors would become the truth. The trace itself is made from the function as it is.
"""

import contextlib
import inspect
from collections.abc import Mapping
from types import FunctionType
from typing import Any

import jax
import numpy as np

from verify.backends.exchange import library_of
from verify.operations.reference.arrays import trees
from verify.operations.reference.arrays.arguments import Arguments
from verify.operations.reference.arrays.copies import Array, is_narrow_scalar
from verify.operations.reference.arrays.rebinding import Rebinding
from verify.operations.reference.refusals import Refusal, library_at
from verify.operations.reference.signatures import Function


class _Watched(np.ndarray[Any, Any]):
    """NumPy may move its floats about, but may make no new ones from them."""

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        return _checked(ufunc.__name__, getattr(ufunc, method), args, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return _checked(function.__name__, function, args, kwargs)

    def dot(self, *args: Any, **kwargs: Any) -> Any:
        return np.dot(self, *args, **kwargs)


def _with(tree: Any, each: Function) -> Any:
    return trees.mapped("", tree, lambda _, x: each(x) if type(x) is _Watched else x)


def _floats_in(tree: Any) -> list[Array]:
    arrays = (x for x in trees.named("", tree).values() if isinstance(x, np.ndarray | np.generic))
    return [np.asarray(x) for x in arrays if jax.numpy.issubdtype(x.dtype, np.floating)]


def _checked(name: str, function: Function, args: Any, kwargs: Any) -> Any:
    args, kwargs = _with((args, kwargs), np.asarray)
    given = [np.abs(x.astype(float)).ravel() for x in _floats_in((args, kwargs))]
    result = function(*args, **kwargs)
    for y in _floats_in(result) if given else ():
        if not (np.isin(abs(y.astype(float)), np.concatenate([[0], *given])) | np.isnan(y)).all():
            raise Refusal(
                f"{name}: NumPy computes this, outside JAX's trace; convert the array with "
                "jnp.asarray first, and use jax.numpy's functions"
            )
    return trees.mapped("", result, lambda _, y: y.view(_Watched) if type(y) is np.ndarray else y)


class _Scope(Rebinding):
    has_arrays = False

    def _stand_in(self, name: str, value: Any) -> Any:
        if type(value) is np.ndarray or is_narrow_scalar(value):
            self.has_arrays = True
            return np.array(value).view(_Watched)
        if isinstance(value, FunctionType) and library_at(value.__code__.co_filename) == "jax":
            is_transformed = "<locals>" in value.__qualname__  # As by `jax.vmap` or `jax.grad`.
            return self._function(value) if is_transformed or self._is_users(value) else value
        is_wrapper = library_of(value) == "jax" and hasattr(value, "__wrapped__")
        if not (is_wrapper and self._is_users(inspect.unwrap(value))):
            return super()._stand_in(name, value)

        def converting(*args: Any, **kwargs: Any) -> Any:
            """In place of `jax.jit` and its like, which make JAX's arrays of their arguments."""
            args, kwargs = _with((args, kwargs), jax.numpy.asarray)
            return inner(*args, **kwargs)

        self._made[id(value)] = value, converting
        inner = self.rebound(name, value.__wrapped__)
        return converting


def require_no_numpy_arithmetic(
    function: Function, arguments: Arguments, handed: Mapping[str, Any]
) -> None:
    """It runs a copy, if it names any of NumPy's arrays. One that raises has shown nothing."""
    with contextlib.suppress(Exception):
        copy = (scope := _Scope()).reference(function)
        leaves = {
            name: scope.rebound(name, x) for name, x in (arguments.leaves | dict(handed)).items()
        }

        def traced_part() -> None:
            arguments.call(copy, leaves)

        if scope.has_arrays:
            jax.eval_shape(traced_part)
