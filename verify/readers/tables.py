"""CSV and text: rows of numbers between commas, semicolons or white space, under any headings."""

import re
import reprlib
from collections.abc import Iterator
from typing import NamedTuple, TextIO

import numpy as np

from verify import limits
from verify.arrays import Floats
from verify.errors import InputError
from verify.readers.text import Block, blocks, numbered_lines, uncommented

_MOST_HEADINGS = 5
_NUMBER = re.compile(r"[+-]?(\d|\.\d|nan$|inf$|infinity$)", re.IGNORECASE)
_MISSING = ("", "na", "n/a", "null", "none", "-", "?")
# No separator is followed by a needless zero, and a decimal comma often is.
_DECIMAL_COMMA = re.compile(r"^\s*(-0,\d+|-?\d+,0\d+)\s*$", re.MULTILINE)


class Table(NamedTuple):
    columns: int
    names: list[str]  # From a heading with as many cells as the rows, in lower case.
    headings: int  # The lines that were skipped as titles or names.
    blocks: Iterator[Block]


def _separator(line: str) -> str | None:
    return ";" if ";" in line else "," if "," in line else None


def _cells(line: str, separator: str | None) -> list[str]:
    return [cell.strip().strip('"').lower() for cell in line.split(separator)]


def _is_heading(line: str) -> bool:
    """It holds words, and does not look like data with a damaged cell."""
    cells = _cells(line, _separator(line))
    numbers = [bool(_NUMBER.match(cell)) for cell in cells]
    words = [cell for cell, number in zip(cells, numbers, strict=True) if not number]
    words = [word for word in words if word not in _MISSING and re.match(r"[\W_]*[^\W\d_]", word)]
    return len(words) > sum(numbers) or (
        bool(words) and cells[0] == words[0] and not all(numbers[1:])
    )


def open_table(stream: TextIO) -> Table:
    headings: list[str] = []
    for number, line in numbered_lines(stream):
        if not (content := uncommented(line)):
            continue
        if len(headings) < _MOST_HEADINGS and _is_heading(content):
            headings.append(content)
            continue
        separator = _separator(line.partition("#")[0].partition("%")[0])
        columns = len(content.split(separator))
        names = _cells(headings[-1], separator) if headings else []
        names = names if len(names) == columns else []
        if not (names or _cells(content, separator))[0] and (names or number == 1):
            raise InputError(
                "the first column has no name, so it looks like an index; "
                "save the table without it (in pandas, index=False)"
            )
        return Table(columns, names, len(headings), blocks(stream, number, separator, line))
    raise InputError("there is no line of numbers")


def read_numbers(table: Table) -> Floats:
    parts, count = [], 0
    for block in table.blocks:
        if block.separator == "," and (found := _DECIMAL_COMMA.search(block.text)):
            raise InputError(
                f"{reprlib.repr(found[1])} looks like one number with a decimal comma "
                "(write decimals with points)"
            )
        parts.append(block.numbers(table.columns, "the first row"))
        count += parts[-1].size
        limits.require(count, limits.ELEMENTS, "elements")
    return np.concatenate(parts)
