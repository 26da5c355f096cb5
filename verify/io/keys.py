"""Checks a table of a case file against the struct that declares its keys.

The same tables come from Python's keyword arguments, so they may hold arrays, paths and Fractions.
"""

import contextlib
import functools
import math
import numbers
import os
import re
import reprlib
from collections.abc import Mapping
from decimal import Decimal
from fractions import Fraction
from typing import Annotated, Any, TypeAlias, TypeVar, cast

import msgspec
from msgspec import inspect

from verify import limits
from verify.errors import InputError, unknown, within

Positive: TypeAlias = Annotated[int, msgspec.Meta(ge=1)]
NonNegative: TypeAlias = Annotated[int, msgspec.Meta(ge=0)]

_NUMBER = re.compile(r"[+-]?(\d+/\d+|(\d+\.?\d*|\.\d+)(e(?P<exponent>[+-]?\d+))?)", re.ASCII | re.I)
_TYPE_NAMES: dict[type, str] = {
    inspect.StrType: "text in quotes",
    inspect.IntType: "an integer",
    inspect.FloatType: "a number",
    inspect.BoolType: "true or false",
    inspect.ListType: "a list",
    inspect.DictType: "a table",
    inspect.StructType: "a table",
}


class Keys(msgspec.Struct, forbid_unknown_fields=True):
    """Subclass this to declare a table, with a field for each key.

    A `Fraction` is an exact number, another `Keys` is a nested table, and `Any` is left as given.
    Check what types cannot express in `__post_init__`, and raise `InputError` there.
    """

    def given(self, *keys: str) -> list[str]:
        """Those of the keys that are set."""
        return [key for key in keys if getattr(self, key) is not None]


K = TypeVar("K", bound=Keys)


def convert(table: object, kind: type[K], elsewhere: Mapping[str, str] | None = None) -> K:
    """The table as that struct. From Python, a value of None counts as a key left out.

    `elsewhere` says where the keys of the surrounding tables belong. msgspec gets one key at a
    time, since it would take an array for a table, and names a failing key only within its text.
    """
    if not isinstance(table, Mapping):
        raise InputError(f"expected a table, found {reprlib.repr(table)}")
    fields, values = _fields(kind), {}
    nested = {key: own for key, field in fields.items() if (own := _nested(field.type))}
    places = {key: f"under [{name}]" for name, own in nested.items() for key in _fields(own)}
    places |= elsewhere or {}
    for key, value in table.items():
        if key not in fields and kind.__struct_config__.forbid_unknown_fields:
            if key in places:
                raise InputError(f"the key {key!r} belongs {places[key]}")
            raise unknown("key", str(key), fields)
        if key in nested and value is not None:
            with within(key):
                outer = places | dict.fromkeys(fields, f"above [{key}]")
                values[key] = convert(value, nested[key], outer)
        elif key in fields and value is not None:
            values[key] = _convert_value(key, value, fields[key].type)
    for key, field in fields.items():
        if field.required and key not in values:
            raise InputError(f"the key {key!r} is missing")
    return kind(**values)


@functools.cache
def _fields(kind: type[Keys]) -> dict[str, msgspec.structs.FieldInfo]:
    return {field.name: field for field in msgspec.structs.fields(kind)}


@functools.cache
def _options(annotation: Any) -> list[inspect.Type]:
    """The members of a union other than None, or the one type."""
    info = inspect.type_info(annotation)
    return [own for own in getattr(info, "types", [info]) if own != inspect.NoneType()]


def _nested(annotation: Any) -> type[Keys] | None:
    match _options(annotation):
        case [inspect.StructType(cls=kind)] if issubclass(kind, Keys):
            return kind
    return None


def _convert_value(key: str, value: Any, annotation: Any) -> Any:
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    elif isinstance(value, numbers.Integral) and not isinstance(value, bool):
        value = int(value)  # It may be NumPy's.
    try:
        return msgspec.convert(value, annotation, dec_hook=lambda _, number: exact(number))
    except (msgspec.ValidationError, UnicodeError) as error:
        if isinstance(error.__cause__, InputError):
            raise InputError(f"{key}: {error.__cause__}") from None
        options, found = _options(annotation), reprlib.repr(value)
        match options:
            case [inspect.LiteralType(values=names)] if isinstance(value, str):
                raise unknown(key, value, map(str, names)) from None
        if " - at `" in str(error):  # The fault is in an item, and msgspec says which.
            raise InputError(f"{key}: {error}, in {found}") from None
        expected = " or ".join(map(_describe, options))
        raise InputError(f"{key}: expected {expected}, found {found}") from None


def _describe(kind: inspect.Type) -> str:
    if isinstance(kind, inspect.LiteralType):
        return " or ".join(msgspec.json.encode(value).decode() for value in kind.values)
    words = {"ge": "of at least", "gt": "above", "le": "of at most", "lt": "below"}
    ends = {word: getattr(kind, name, None) for name, word in words.items()}
    bounds = " and ".join(f"{word} {end}" for word, end in ends.items() if end is not None)
    return f"{_TYPE_NAMES.get(type(kind), 'another type')} {bounds}".rstrip()


def filled_list(value: object) -> list[object]:
    if not isinstance(value, list | tuple) or not value:
        raise InputError(f"expected a list that is not empty, found {reprlib.repr(value)}")
    return list(value)


def exact(value: object) -> Fraction:
    """A number in quotes or an integer as written; a bare float as its nearest binary64."""
    if getattr(value, "shape", None) == ():  # A scalar of NumPy, PyTorch or JAX.
        with contextlib.suppress(RuntimeError):  # It has no value, as on PyTorch's meta device.
            value = cast(Any, value).item()
    if isinstance(value, float) and not math.isfinite(value):
        raise InputError(f"{value} is not a finite binary64 number")
    if isinstance(value, int | float | Fraction) and not isinstance(value, bool):
        bits = max(part.bit_length() for part in value.as_integer_ratio())
        limits.require(int(bits * math.log10(2)), limits.DIGITS, "digits in a number")
        return Fraction(value)
    if isinstance(value, Decimal):
        value = str(value)
    if isinstance(value, str):
        limits.require(len(value), limits.DIGITS, "characters in a number")
        text = re.sub(r"\s*/\s*", "/", value.strip())
        if match := _NUMBER.fullmatch(text):
            if abs(int(match["exponent"] or 0)) > limits.DIGITS:
                raise InputError(f"the exponent of {reprlib.repr(value)} is past {limits.DIGITS}")
            try:
                number = Fraction(text)
            except ZeroDivisionError:
                raise InputError(f"{reprlib.repr(value)} divides by zero") from None
            return exact(number)  # Checks the limit on digits, now with the exponent applied.
    found = reprlib.repr(value).encode("ascii", "backslashreplace").decode()
    raise InputError(f'expected a number like 0.5, "1/3" or "1e-16", found {found}')
