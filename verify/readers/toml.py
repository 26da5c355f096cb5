"""Case files, and the values in them."""

import math
import re
import reprlib
import tomllib
from collections.abc import Collection, Mapping
from fractions import Fraction
from pathlib import Path
from typing import TypeVar

from verify import limits
from verify.errors import InputError, unknown

T = TypeVar("T")

_KINDS = {str: "text in quotes", int: "an integer", bool: "true or false", dict: "a table"}
_NUMBER = re.compile(r"[+-]?(\d+/\d+|(\d+\.?\d*|\.\d+)(e(?P<exponent>[+-]?\d+))?)", re.ASCII | re.I)


def read_table(path: Path) -> dict[str, object]:
    limits.require(path.stat().st_size, limits.CASE_FILE_BYTES, "bytes in a case file")
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError("a case file is TOML in UTF-8, and this is not UTF-8 text") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"not valid TOML: {error}") from None


def check_keys(table: Mapping[str, object], known: Collection[str]) -> None:
    for key in table:
        if key not in known:
            raise unknown("key", key, known)


def typed(value: object, kind: type[T]) -> T:
    if not isinstance(value, kind) or (kind is int and isinstance(value, bool)):
        raise InputError(f"expected {_KINDS[kind]}, found {reprlib.repr(value)}")
    return value


def field(table: Mapping[str, object], key: str, kind: type[T], default: T | None = None) -> T:
    """The value of a key, which must be there unless it has a default."""
    if key not in table and default is None:
        raise InputError(f"the key {key!r} is missing")
    try:
        return typed(table.get(key, default), kind)
    except InputError as error:
        raise InputError(f"{key}: {error}") from None


def filled_list(value: object) -> list[object]:
    if not isinstance(value, list) or not value:
        raise InputError(f"expected a list that is not empty, found {reprlib.repr(value)}")
    return value


def exact(value: object) -> Fraction:
    """A number in quotes or an integer as written; a bare float as its nearest binary64."""
    if isinstance(value, float) and not math.isfinite(value):
        raise InputError(f"{value} is not a finite binary64 number")
    if isinstance(value, int | float) and not isinstance(value, bool):
        return Fraction(value)
    if isinstance(value, str):
        limits.require(len(value), limits.DIGITS, "characters in a number")
        text = re.sub(r"\s*/\s*", "/", value.strip())
        if match := _NUMBER.fullmatch(text):
            if abs(int(match["exponent"] or 0)) > limits.DIGITS:
                raise InputError(f"the exponent of {reprlib.repr(value)} is past {limits.DIGITS}")
            try:
                return Fraction(text)
            except ZeroDivisionError:
                raise InputError(f"{reprlib.repr(value)} divides by zero") from None
    raise InputError(f'expected a number like 0.5, "1/3" or "1e-16", found {reprlib.repr(value)}')
