"""The table `[inputs]` of a case file, as NumPy arrays and plain values. No user's code runs."""

import contextlib
import math
import re
import reprlib
from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from verify import limits
from verify.errors import InputError, unknown, within
from verify.io.keys import Keys, NonNegative, convert, exact
from verify.io.npy import from_bits, real_floats, refuse_elements
from verify.io.sources import Sources
from verify.numerics.formats import INTEGER, RESULT_FORMATS

_FLOATS = {name: kind for name, kind in RESULT_FORMATS.items() if kind is not INTEGER}
_INTEGERS = ("int64", "int32", "int16", "int8", "uint8", "uint16", "uint32", "uint64", "bool")
_FILE_NAME = re.compile(r"[\w)]\.[A-Za-z]\w*$")


class Given(NamedTuple):
    """A tensor, in the type that the reference gets."""

    array: NDArray[Any]
    requires_grad: bool | None  # If the case says.
    strides: list[int] | None = None  # In elements, if they are not the array's.


class _TensorKeys(Keys, kw_only=True):
    dtype: str | None = None
    requires_grad: bool | None = None
    strides: list[NonNegative] | None = None

    def __post_init__(self) -> None:
        if self.dtype is not None:
            self.dtype = self.dtype.removeprefix("torch.")
            if self.dtype not in (known := [*_FLOATS, *_INTEGERS]):
                raise InputError(f"unknown dtype {self.dtype!r}; choose from {', '.join(known)}")


class _FileKeys(_TensorKeys):
    file: str
    variable: str | None = None


class _ListedKeys(_TensorKeys):
    values: Any


class _TextKeys(Keys):
    text: str


class _SeededKeys(_TensorKeys):
    shape: list[NonNegative]
    seed: NonNegative | None = None
    distribution: Literal["normal", "uniform"] | None = None
    mean: float | None = None
    scale: float | None = None
    low: int | float | None = None
    high: int | float | None = None


_FORMS: dict[str, type[Keys]] = {
    "file": _FileKeys,
    "shape": _SeededKeys,
    "values": _ListedKeys,
    "text": _TextKeys,
}


def read_inputs(tables: Mapping[str, Any], sources: Sources) -> dict[str, Any]:
    """By key of the case file: the same trees, with a `Given` for each tensor.

    Every entry is checked, and its elements are counted, before any is drawn or converted.
    """
    total = 0

    def counted(place: str, name: str, entry: Any) -> Callable[[], Any]:
        nonlocal total
        with within(place):
            size, make = _prepared(name, entry, sources)
            limits.require(total := total + size, limits.ELEMENTS, "elements in the inputs")
        return make

    pending = {key: _mapped(key, tree, counted) for key, tree in tables.items()}
    return {key: _mapped(key, tree, _made) for key, tree in pending.items()}


def tensors_of(tree: Any) -> list[Given]:
    if isinstance(tree, list | dict):
        parts = tree.values() if isinstance(tree, dict) else tree
        return [own for part in parts for own in tensors_of(part)]
    return [tree] if isinstance(tree, Given) else []


def _made(place: str, _: str, make: Callable[[], Any]) -> Any:
    with within(place):
        return make()


def _mapped(place: str, tree: Any, each: Callable[[str, str, Any], Any]) -> Any:
    """The table `[inputs]` and lists are branches. Any other table describes one value."""
    if isinstance(tree, list):
        return [_mapped(f"{place}[{at}]", item, each) for at, item in enumerate(tree)]
    if place == "inputs":
        return {name: _mapped(f"inputs.{name}", item, each) for name, item in tree.items()}
    return each(place, place.removeprefix("inputs."), tree)


def _prepared(name: str, entry: Any, sources: Sources) -> tuple[int, Callable[[], Any]]:
    """Its number of elements, and what makes it."""
    if isinstance(entry, str) and _FILE_NAME.search(entry):
        entry = {"file": entry}
    if not isinstance(entry, dict):
        _require_plain(entry)
        return 0, lambda: entry
    if not (forms := [key for key in _FORMS if key in entry]):
        known = dict.fromkeys(key for form in _FORMS.values() for key in form.__struct_fields__)
        extra = next((key for key in entry if key not in known), None)
        raise InputError(
            (f"{unknown('key', extra, known)} " if extra else "")
            + 'A table needs "file", "shape", "values" or "text"; put a name with dots in quotes'
        )
    keys = convert(entry, _FORMS[forms[0]])
    if isinstance(keys, _TextKeys):
        return 0, lambda: keys.text
    if isinstance(keys, _SeededKeys):
        limits.require(len(keys.shape), limits.AXES, "axes")
        draw = _drawing(keys, name)
        # An empty tensor still has strides, which must not overflow.
        return math.prod(n or 1 for n in keys.shape), lambda: _given(draw(), keys, "float32")
    if isinstance(keys, _ListedKeys):
        listed = _listed(keys.values)
        default = "float32" if listed.dtype.kind == "f" else None
        return listed.size, lambda: _given(listed, keys, default)
    assert isinstance(keys, _FileKeys)
    stored = sources.array({"file": keys.file, "variable": keys.variable}, name=name)
    return stored.size, lambda: _given(from_bits(stored, _FLOATS.get(str(keys.dtype))), keys, None)


def _require_plain(entry: object) -> None:
    if not isinstance(entry, int | float | str):
        raise InputError(f"expected a tensor, a number, a flag or text, found {entry}")
    if isinstance(entry, str) and (entry.lower() in ("true", "false") or _is_number(entry)):
        raise InputError(
            f"{entry!r} would be passed as text; write a number or a flag without quotes, "
            'or text as { text = "..." }'
        )


def _is_number(text: str) -> bool:
    try:
        exact(text)
    except InputError:
        return False
    return True


def _listed(values: Any) -> NDArray[Any]:
    with contextlib.suppress(ValueError):
        if (array := np.array(values)).dtype.kind in "bif":
            return array
    raise InputError(f"values: expected numbers in lists of one length: {reprlib.repr(values)}")


def _drawing(keys: _SeededKeys, name: str) -> Callable[[], NDArray[Any]]:
    """Products and sums are separate steps, so that no machine fuses them."""
    is_integer, limited = keys.dtype in _INTEGERS, keys.given("low", "high")
    distribution = keys.distribution or ("uniform" if is_integer or limited else "normal")
    if is_integer and distribution != "uniform":
        raise InputError("integers are drawn uniformly, from 'low' up to 'high'")
    if extra := (keys.given("mean", "scale") if distribution == "uniform" else limited):
        raise InputError(f"{extra[0]!r} is not for a {distribution} distribution")
    for key in keys.given("mean", "scale", "low", "high"):
        with within(key):
            limits.require(math.ceil(abs(exact(getattr(keys, key)))), 2**1000, "in size")
    generator = np.random.default_rng(list(name.encode()) if keys.seed is None else keys.seed)
    shape = tuple(keys.shape)
    if distribution == "normal":
        scale, mean = 1.0 if keys.scale is None else keys.scale, keys.mean or 0.0
        return lambda: np.asarray(generator.standard_normal(shape) * scale + mean)
    if is_integer and keys.high is None and keys.dtype != "bool":
        raise InputError("the key 'high' is missing: integers are drawn from 'low' up to it")
    low, high = keys.low or 0, (2 if is_integer else 1) if keys.high is None else keys.high
    if not low < high:
        raise InputError(f"'low' must be below 'high', but they are {low} and {high}")
    if not is_integer:
        return lambda: np.asarray(generator.random(shape) * float(high - low) + float(low))
    least, most = _range(str(keys.dtype))
    if not (isinstance(low, int) and isinstance(high, int) and least <= low and high <= most + 1):
        raise InputError(f"'low' and 'high' must be integers from {least} to {most + 1}")
    return lambda: np.asarray(generator.integers(low, high, shape))


def _range(name: str) -> tuple[int, int]:
    """Of an integer type, as far as binary64 holds it."""
    if name == "bool":
        return 0, 1
    own, most = np.iinfo(np.dtype(name)), int(INTEGER.largest)
    return max(own.min, -most), min(own.max, most)


def _given(stored: NDArray[Any], keys: _TensorKeys, default: str | None) -> Given:
    """A private copy. Floats are rounded to nearest, and integers must be whole and fit."""
    name = keys.dtype or default or stored.dtype.name
    if stored.dtype.name not in (*_FLOATS, *_INTEGERS):
        hint = '; if these are raw bits, set dtype = "bfloat16"' if stored.dtype.kind == "V" else ""
        raise InputError(f"the type {stored.dtype} is not covered{hint}")
    if keys.requires_grad and name not in _FLOATS:
        raise InputError(f"a tensor of {name} cannot require a gradient")
    if keys.strides is not None:
        if len(keys.strides) != stored.ndim:
            raise InputError(f"strides: expected one for each axis of {list(stored.shape)}")
        span = sum((n - 1) * step for n, step in zip(stored.shape, keys.strides, strict=True))
        limits.require(max([span, *keys.strides]), limits.ELEMENTS, "elements between its ends")
    kind = _FLOATS[name].dtype if name in _FLOATS else np.dtype(name)
    if stored.dtype.name == name:
        return Given(stored.astype(kind), keys.requires_grad, keys.strides)
    values = real_floats(stored)
    if name in _FLOATS:
        near = _FLOATS[name].round(values)
        wrong = ~np.isfinite(near) & (near != values) & ~np.isnan(values)
    else:
        near = np.clip(np.rint(values), *_range(name))
        wrong = near != values
    refuse_elements(values, np.asarray(wrong), f"which {name} does not hold")
    array = np.empty_like(stored, kind)  # With the file's order of axes in memory.
    array[...] = near
    return Given(array, keys.requires_grad, keys.strides)
