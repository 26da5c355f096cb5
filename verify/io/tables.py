"""CSV and text: rows of numbers between commas, semicolons or white space, under any headings."""

import itertools
import re
import reprlib
from collections.abc import Callable, Iterator
from typing import NamedTuple, NoReturn, TextIO

import numpy as np

from verify import limits
from verify.errors import InputError
from verify.io.text import Block, blocks, numbered_lines, require_true_comments, uncommented
from verify.numerics.arrays import Floats
from verify.text import counted

_MOST_HEADINGS = 5
_SAMPLED_ROWS = 20
_NUMBER = re.compile(r"[+-]?(\d|\.\d|nan$|inf$|infinity$)", re.IGNORECASE)
_PLAIN_NAME = re.compile(r"[a-z]\d*|from|to|source|target|weight")
_MISSING = ("", "na", "n/a", "null", "none", "-", "?")
# A comma before a leading zero, as in 1,05 or 1,024, is inside a number and separates no columns.
_INNER_COMMA = re.compile(
    r"^\s*(-0,\d+|-?\d+,0\d+|-?[1-9]\d?\d?(,\d{3})*,0\d\d(,\d{3})*(\.\d+)?)\s*$", re.MULTILINE
)


class Table(NamedTuple):
    columns: int
    names: list[str]  # From a heading with as many cells as the rows, in lower case.
    headings: list[str]  # The lines that were skipped as titles or names.
    sample: list[list[str]]  # The cells of the first rows.
    blocks: Iterator[Block]
    comment: list[str]  # The cells of the last comment above the rows.
    caption: list[str]  # Those of the last heading or, with no heading, of that comment.
    is_indexed: bool

    def require_no_index(self) -> None:
        if self.is_indexed:
            raise InputError(
                "the first column has no name, so it looks like an index; save the table without "
                "it (in pandas, index=False; in R, row.names=FALSE), or name every column"
            )

    @property
    def starts_numbered(self) -> bool:
        """Whether the first row reads 0, 1, 2, ..., which is how pandas heads unnamed columns."""
        numbers = list(map(str, range(self.columns)))
        return not self.names and len(self.sample) > 1 and self.sample[0] == numbers

    @property
    def numbered_row(self) -> str:
        """The start of the first row, to quote in a message."""
        return ",".join(self.sample[0][:3]) + (",..." if self.columns > 3 else "")


def _separator(line: str) -> str | None:
    return ";" if ";" in line else "," if "," in line else None


def _cells(line: str, separator: str | None) -> list[str]:
    if separator:  # A separator inside quotes is part of the cell.
        line = re.sub('"[^"]*"', lambda quoted: quoted[0].replace(separator, " "), line)
    return [cell.strip().strip('"').lower() for cell in line.split(separator)]


def _is_heading(line: str) -> bool:
    """Whether the line holds words, and does not look like data with one damaged cell."""
    cells = _cells(line, _separator(line))
    numbers = [bool(_NUMBER.match(cell)) for cell in cells]
    words = [cell for cell, number in zip(cells, numbers, strict=True) if not number]
    words = [word for word in words if word not in _MISSING and re.match(r"[\W_]*[^\W\d_]", word)]
    return len(words) > sum(numbers) or (
        bool(words) and cells[0] == words[0] and not all(numbers[1:])
    )


def _fits(line: str, heading: str) -> bool:
    """Whether it is a row with much text: it has two numbers, and a cell for each name."""
    cells = _cells(line, separator := _separator(line) or "\t")
    is_alike = len(cells) == len(_cells(heading, separator))
    return is_alike and sum(bool(re.fullmatch(r"[+-]?[\d.]+", cell)) for cell in cells) > 1


def open_table(stream: TextIO) -> Table:
    headings, comment = list[str](), ""
    for number, line in numbered_lines(stream):
        if not (content := uncommented(line)):
            require_true_comments(line, number)
            comment = line.strip().lstrip("#%") or comment
        elif not _is_heading(content) or (headings and _fits(content, headings[-1])):
            return _table(headings, comment, number, line, stream)
        else:
            headings.append(line)
            if len(headings) > _MOST_HEADINGS:
                break
    if not headings:
        raise InputError("there is no line of numbers")
    where = f" among the first {len(headings)}" if len(headings) > _MOST_HEADINGS else ""
    example = reprlib.repr(headings[-1].strip())
    raise InputError(
        f"there is no line of numbers{where}, only words like {example}; "
        "in an edge list, ids must be integers, not names"
    )


def _table(headings: list[str], comment: str, number: int, line: str, stream: TextIO) -> Table:
    """`line` is the first line of data, and `number` is its line number."""
    separator = _separator(line.partition("#")[0].partition("%")[0])
    is_tabbed = (
        not separator and bool(headings) and 0 < line.count("\t") == headings[-1].count("\t")
    )
    if is_tabbed and len(line.split()) > line.count("\t") + 1:  # A cell holds a space.
        separator = "\t"
    rest = blocks(stream, number, separator, line)
    head = next(rest)
    first_rows = itertools.islice(head.data_lines(), _SAMPLED_ROWS)
    sample = [_cells(uncommented(row), separator) for _, row in first_rows]
    columns = len(sample[0])
    named = _cells(uncommented(headings[-1]), separator) if headings else []
    if is_tabbed and len(named) > columns:
        named = _cells(uncommented(headings[-1]), "\t")
    names = named if len(named) == columns else []
    commented = _cells(comment, _separator(comment))

    if named and len(named) == columns - 1:  # R, and pandas with tabs, leave the index unnamed.
        first = [row[0] for row in sample]
        counts = any(first == [str(n + start) for n in range(len(first))] for start in (0, 1))
        counts = counts and all(map(_PLAIN_NAME.fullmatch, named))  # Other words may be a title.
        indexed = counts or headings[-1].startswith("\t") or line.count('"') == 2
    else:
        indexed = (names or sample[0])[0] in ("", "unnamed: 0") and bool(names or number == 1)
    if indexed and len(named) == columns - 1:
        names = ["", *named]
    if columns < len(named) == len(line.split(separator or "\t")):
        why = "follows a # or %, which begins a comment" if re.search("[#%]", line) else "is empty"
        raise InputError(f"line {number}: the column {reprlib.repr(named[columns])} {why}")
    return Table(
        columns,
        names,
        headings,
        sample,
        itertools.chain([head], rest),
        commented,
        named or commented,
        indexed,
    )


def read_numbers(table: Table, rows: int, note: Callable[[str], None]) -> Floats:
    """`rows` is how many are expected, or 0 if that is not known."""
    table.require_no_index()
    parts, count = [], 0
    one_name = bool(table.headings) and len(re.split(r"[,\s]", table.headings[-1].strip())) == 1
    whole = all(cell.lstrip("-").isdigit() for row in table.sample for cell in row)
    for block in table.blocks:
        if block.separator == "," and (found := _INNER_COMMA.search(block.text)):
            _refuse_inner_comma(found[1])
        if block.separator == "," and table.columns == 2 and one_name and whole:
            _refuse_inner_comma(",".join(table.sample[0]))
        parts.append(block.numbers(table.columns, "the first row"))
        count += parts[-1].size
        limits.require(count, limits.ELEMENTS, "elements")
    numbers = np.concatenate(parts)
    if table.starts_numbered and not rows and not _is_mixed_column(table):
        raise InputError(
            f"the first row, {table.numbered_row}, could be data or the columns' numbers; if it "
            "is data, write its 0 as 0.0; if not, remove it (in pandas, header=False)"
        )
    is_vector_as_row = len(numbers) == 2 < table.columns == rows
    numbered = table.starts_numbered and (len(numbers) == rows + 1 or is_vector_as_row)
    note_headings(table, note, numbered)
    return numbers[int(numbered) :]


def note_headings(table: Table, note: Callable[[str], None], skips_first_row: bool = False) -> None:
    """Tell the user what was skipped, and if a row that could be pandas' heading was kept."""
    if skipped := len(table.headings) + skips_first_row:
        note(f"skipped {counted(skipped, 'heading')}")
    if table.starts_numbered and not skips_first_row:
        note(f"the first row, {table.numbered_row}, was read as data, not as the columns' numbers")


def _is_mixed_column(table: Table) -> bool:
    """Whether a single column mixes cells like 1 and 0.5. pandas would have written 1.0."""
    spellings = {row[0].lstrip("-").isdigit() for row in table.sample[1:]}
    return table.columns == 1 and len(spellings) == 2


def _refuse_inner_comma(text: str) -> NoReturn:
    raise InputError(
        f"{reprlib.repr(text)} looks like one number with a decimal comma or a thousands "
        "separator (write 1234.5); if it is several, put spaces between them"
    )
