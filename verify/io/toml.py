"""Parses a case file, and explains its syntax errors."""

import copy
import re
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path

from verify import limits
from verify.errors import InputError
from verify.io.keys import Keys, convert

_MISTAKES = (
    (r"(?i)^%%MatrixMarket", "this is a matrix, which a case file names as its 'operator'"),
    (r"[^\x00-\x7f]", "use plain quotes, spaces and minus signs"),
    (r'"[^"]*\\', "write a path with / or in single quotes"),
    (r"[\[=,]\s*[+-]?(\d+\s*/|\.\d|\d+\.(?!\d))", 'put a number like "1/2" or ".5" in quotes'),
    (r"=\s*[A-Za-z]", "put text in quotes"),
)


class Header(Keys, forbid_unknown_fields=False):
    """The keys that can be read without loading the operation."""

    operation: str
    description: str = ""


def read_table(path: Path) -> dict[str, object]:
    """A Python file is a KernelBench problem, and stands for a case that names it."""
    limits.require(path.stat().st_size, limits.CASE_FILE_BYTES, "bytes in a case file")
    if path.suffix == ".py":
        return {"operation": "reference", "reference": path.name}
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


def with_keys(table: Mapping[str, object], changes: Sequence[str]) -> dict[str, object]:
    """Each change is KEY=VALUE, with dots in the key for a table. Plain text needs no quotes."""
    changed = copy.deepcopy(dict(table))
    for change in changes:
        key, has_value, text = map(str.strip, change.partition("="))
        if not (key and has_value and text):
            raise InputError(f"--set: expected KEY=VALUE, found {change!r}")
        try:
            value = tomllib.loads(f"value = {text}")["value"]
        except (ValueError, RecursionError):
            value = text
        *tables, last = key.split(".")
        inner: object = changed
        for name in tables:
            inner = inner.setdefault(name, {}) if isinstance(inner, dict) else None
        if not isinstance(inner, dict):
            raise InputError(f"--set {key}: {'.'.join(tables)} is not a table")
        inner[last] = value
    return changed


def read_header(path: Path) -> Header:
    return convert(read_table(path), Header)
