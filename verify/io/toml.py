"""Case files, and the values in them."""

import contextlib
import math
import re
import reprlib
import tomllib
from collections.abc import Collection, Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from typing import Any, TypeVar, cast

from verify import limits
from verify.errors import InputError, unknown, within

T = TypeVar("T")

_KINDS = {str: "text in quotes", int: "an integer", bool: "true or false", dict: "a table"}
_NUMBER = re.compile(r"[+-]?(\d+/\d+|(\d+\.?\d*|\.\d+)(e(?P<exponent>[+-]?\d+))?)", re.ASCII | re.I)
_MISTAKES = (
    (r"(?i)^%%MatrixMarket", "this is a matrix, which a case file names as its 'operator'"),
    (r"[^\x00-\x7f]", "use plain quotes, spaces and minus signs"),
    (r'"[^"]*\\', "write a path with / or in single quotes"),
    (r"[\[=,]\s*[+-]?(\d+\s*/|\.\d|\d+\.(?!\d))", 'put a number like "1/2" or ".5" in quotes'),
    (r"=\s*[A-Za-z]", "put text in quotes"),
)


def read_table(path: Path) -> dict[str, object]:
    limits.require(path.stat().st_size, limits.CASE_FILE_BYTES, "bytes in a case file")
    try:
        text = path.read_text(encoding="utf-8-sig")
        return tomllib.loads(text + "\n")
    except UnicodeDecodeError:
        raise InputError("a case file is TOML in UTF-8, and this is not UTF-8 text") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"not valid TOML: {error}{_advice(text, str(error))}") from None
    except ValueError:
        raise InputError(
            f"a number is too long: the limit is {limits.DIGITS:,} characters"
        ) from None
    except RecursionError:
        raise InputError("not valid TOML: lists are nested too deeply") from None


def _advice(text: str, complaint: str) -> str:
    """Quote the text where the parser stopped, with a hint if it shows a common mistake."""
    if not (place := re.search(r"at line (\d+), column (\d+)", complaint)):
        return ""
    line = (text + "\n").split("\n")[int(place[1]) - 1]
    near = line[max(int(place[2]) - 40, 0) : int(place[2]) + 20]
    hint = next((hint for pattern, hint in _MISTAKES if re.search(pattern, near)), "")
    return f", in {near.strip()!a}" + (f"; {hint}" if hint else "")


def check_keys(
    table: Mapping[str, object], known: Collection[str], nested: Mapping[str, str] | None = None
) -> None:
    """`nested` gives, for some keys that are not known here, the table that they belong in."""
    for key in table:
        if nested and key in nested and key not in known:
            raise InputError(f"the key {key!r} belongs under [{nested[key]}]")
        if key not in known:
            raise unknown("key", str(key), known)


def typed(value: object, kind: type[T]) -> T:
    if not isinstance(value, kind) or (kind is int and isinstance(value, bool)):
        raise InputError(f"expected {_KINDS[kind]}, found {reprlib.repr(value)}")
    return value


def field(table: Mapping[str, object], key: str, kind: type[T], default: T | None = None) -> T:
    """The value of a key, which must be there unless it has a default."""
    if key not in table and default is None:
        raise InputError(f"the key {key!r} is missing")
    with within(key):
        return typed(table.get(key, default), kind)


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


def choice(table: Mapping[str, object], key: str, names: Sequence[str]) -> Any:
    """The value of a key, which is one of the names; the first if the key is absent."""
    name = field(table, key, str, names[0])
    if name not in names:
        raise unknown(key, name, filter(None, names))
    return name


def read_seed(table: Mapping[str, object]) -> int:
    if (seed := field(table, "seed", int, 0)) < 0:
        raise InputError("the seed must not be negative")
    return seed
