"""Keeps Python's numbers in a jaxpr as they were written.

JAX converts a number that meets a 16-bit array as it traces. In bfloat16, 0.999 would reach the
jaxpr as 1, and that would become the truth. Here the number stays, followed by its conversion, so
a kernel may round it or not. JAX has no public switch for this.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import jax
import numpy as np
from jax._src.interpreters.partial_eval import const_fold_rules
from jax.experimental.xla_metadata import set_xla_metadata

_CONVERT = jax.lax.convert_element_type_p
_FOLD = const_fold_rules[_CONVERT]
_TURNS = threading.RLock()


def _fold_if_exact(given: Any, *others: Any) -> Any:
    with np.errstate(over="ignore"):
        found = _FOLD(given, *others)
    return None if found and _is_rounded(given[0], np.asarray(found[0])) else found


def _is_rounded(number: Any, result: np.ndarray[Any, Any]) -> bool:
    is_narrow = result.itemsize < 4 and jax.numpy.issubdtype(result.dtype, np.floating)
    return is_narrow and abs(float(result) - float(number)) > 0  # NaN and infinity stay so.


@contextmanager
def numbers_as_written() -> Iterator[None]:
    """The metadata is part of `jax.jit`'s key, so a jaxpr that it has kept is not used again."""
    with _TURNS, set_xla_metadata(verify="numbers as written"):  # type: ignore[no-untyped-call]
        outer, const_fold_rules[_CONVERT] = const_fold_rules[_CONVERT], _fold_if_exact
        try:
            yield
        finally:
            const_fold_rules[_CONVERT] = outer
