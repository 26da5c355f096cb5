"""Lines of numbers, read in blocks by NumPy's strict parser. A refusal names its line."""

import gzip
import itertools
import re
import reprlib
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, NoReturn, TextIO

import numpy as np
from numpy.typing import NDArray

from verify.errors import InputError
from verify.numerics.arrays import Floats, Indices
from verify.text import counted

_LONGEST_LINE = 1 << 22
_BLOCK = 1 << 22
_EXACT_INTEGERS = 2**53
# Before 2.3, NumPy's own parser reads 1.5 as the integer 1. Python's is strict, and slower.
_IS_LAX = np.lib.NumpyVersion(np.__version__) < "2.3.0"

_FORTRAN = str.maketrans("Dd#", "ee%")
_LINE = re.compile("^.*$", re.MULTILINE)
_COMMENT = re.compile("[%#].*")
_ERROR_CELL = re.compile(r"#(N/A|NAME\?|(DIV/0|VALUE|REF|NUM|NULL|SPILL|CALC)!)", re.IGNORECASE)
# Spreadsheets pad short rows with empty cells.
_PADDING = ",; \t"
_COMMA = "a comma, which could be a decimal mark or a thousands separator (write 1234.5)"
# A number in groups of three digits, as in 1,234.5, 1'234.5 and 1.234,5.
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([,.'\u2019_\s])\d{3}(\1\d{3})*((?!\1)[.,]\d+)?")
_LOOKALIKE = re.compile("[\u2010-\u2015\u2212\uff0b-\uff19]")  # Dashes, and full-width digits.
_DECIMAL = re.compile(r"[+-]?\d+[.,]\d+")


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        # An invalid byte is harmless in a comment, and is refused as not a number elsewhere.
        with opener(path, "rt", encoding="utf-8-sig", errors="replace") as stream:
            yield stream
    except (EOFError, zlib.error) as error:
        raise InputError(f"the gzip data is damaged: {error}") from None


def numbered_lines(stream: TextIO) -> Iterator[tuple[int, str]]:
    return enumerate(iter(lambda: _line(stream), ""), 1)


def _line(stream: TextIO) -> str:
    line = stream.readline(_LONGEST_LINE + 1)
    if len(line) > _LONGEST_LINE:
        raise InputError(f"a line is longer than {_LONGEST_LINE:,} characters")
    if "\0" in line:
        raise InputError(
            "this is not UTF-8 text: it may be UTF-16, an archive to unpack, or misnamed"
        )
    return line


def uncommented(line: str) -> str:
    return _COMMENT.split(line, maxsplit=1)[0].strip().rstrip(_PADDING)


def require_true_comments(text: str, first: int) -> None:
    """Refuse data that would be taken for a comment, as in 50%, 1.#INF and #N/A."""
    for found in _COMMENT.finditer(text) if "%" in text or "#" in text else ():
        at = found.start()
        if _ERROR_CELL.match(found[0]):
            cause = "a spreadsheet's error cell"
        elif at and text[at - 1] in "0123456789.":
            cause = f"{text[at]} is joined to a number (put a space before a comment)"
        else:
            continue
        line = text[text.rfind("\n", 0, at) + 1 : found.end()]
        _refuse(first + text.count("\n", 0, at), line, cause)


class Block(NamedTuple):
    """Whole lines of a table."""

    first: int  # The line number of the first line.
    text: str
    separator: str | None  # None for white space.
    ignored: tuple[int, ...] = ()  # Columns that may hold anything.

    def data_lines(self) -> Iterator[tuple[int, str]]:
        """Each line that holds data, with its number. Most callers read only the first few."""
        for number, line in enumerate(_LINE.finditer(self.text), self.first):
            if uncommented(line[0]):
                yield number, line[0].strip()

    def refuse(self, wrong: NDArray[np.bool_], cause: str) -> None:
        """Raise an error that quotes the first row marked as `wrong`, if there is one."""
        if wrong.any():
            _refuse(*next(itertools.islice(self.data_lines(), int(wrong.argmax()), None)), cause)

    def refuse_match(self, lines: re.Pattern[str], cause: str, start: int = 0) -> None:
        """Likewise for a line that matches. A negative `start` counts from the end."""
        if found := lines.search(self.text, max(start and len(self.text) + start, 0)):
            _refuse(self.first + self.text.count("\n", 0, found.start()), found[0].strip(), cause)

    def numbers(self, columns: int, source: str, indices: Sequence[int] = ()) -> Floats:
        """Parse the lines as a table with so many columns.

        For messages, `source` says what set that number, and `indices` which columns hold ids.
        """
        try:
            table: Floats = self._parsed(self.text, np.float64)
            if table.shape[1] == columns:
                return table
        except ValueError:
            pass
        for number, line in self.data_lines():
            if cause := self._fault(line, columns, source, indices):
                _refuse(number, line, cause)
        raise InputError(f"the lines from {self.first} on are not a table of numbers")

    def _fault(self, line: str, columns: int, source: str, indices: Sequence[int]) -> str | None:
        """Why a line is not a row of so many numbers, if it is not."""
        content = uncommented(line)
        cells = [cell.strip() for cell in content.split(self.separator)]
        if len(cells) == columns and self._parses(line):
            return None
        is_spaced = self.separator == "," and any(re.search(r"\d\s+[+-]?\d", c) for c in cells)
        whole = [*cells, *content.split('"')[1::2], *(content.split() if is_spaced else [])]
        if any(_GROUPED.fullmatch(cell) and not _DECIMAL.fullmatch(cell) for cell in whole):
            return "a thousands separator (write 1234.5)"
        if is_spaced or any("," in cell for cell in whole):
            return _COMMA
        if len(cells) != columns:
            longer = content if len(cells) > columns else uncommented(next(self.data_lines())[1])
            hint = " (a thousands separator may split a number)" if self._is_split(longer) else ""
            return f"{counted(len(cells), 'column')} where {source} has {columns}{hint}"
        if not all(cell.strip(_PADDING) for cell in cells):
            return "an empty cell"
        if lookalike := _LOOKALIKE.search(content):
            return f"{lookalike[0]!a} is not ASCII (write plain digits and minus signs)"
        if not all(self._replace(ignored=())._parses(cells[at]) for at in indices):
            return "not a number (ids must be integers, not names)"
        return "not a number"

    def _is_split(self, content: str) -> bool:
        """Whether a thousands separator may have split one number into several cells."""
        if self.separator == ",":
            return bool(re.search(r"(^|,)[+-]?[1-9]\d{0,2},\d{3}\b", content))
        return bool(_GROUPED.fullmatch(content))

    def _parses(self, text: str) -> bool:
        try:
            self._parsed(text, np.float64)
        except ValueError:
            return False
        return True

    def entries(
        self, columns: int, source: str, finite: bool = True, ids: tuple[int, int] = (0, 1)
    ) -> tuple[Indices, Floats]:
        """Two integers on each line, and a value, which is 1 if no other column is read."""
        kind = np.dtype([(str(at), np.int64 if at in ids else np.float64) for at in range(columns)])
        try:
            parsers = dict.fromkeys(ids, int) if _IS_LAX else {}
            records = self._parsed(self.text, kind, parsers).reshape(-1)
            each = [records[str(at)] for at in range(columns)]
        except ValueError:  # Integers may be written as floats.
            each = list(self.numbers(columns, source, ids).T)
        if (pairs := np.stack([each[at] for at in ids], axis=1)).dtype == np.float64:
            self.refuse(np.max(pairs != np.rint(pairs), axis=1), "an index is not an integer")
            self.refuse(np.max(np.abs(pairs) >= _EXACT_INTEGERS, axis=1), "an index is too large")
        others = [own for at, own in enumerate(each) if at not in (*ids, *self.ignored)]
        values = others[0].copy() if others else np.ones(len(pairs))
        self.refuse(finite & ~np.isfinite(values), "not a finite binary64 number")
        return pairs.astype(np.int64, copy=False), values

    def _parsed(self, text: str, kind: Any, parsers: Any = None) -> NDArray[Any]:
        parsers = (parsers or {}) | dict.fromkeys(self.ignored, len)

        def parse(lines: list[str]) -> NDArray[Any]:
            return np.loadtxt(lines, kind, "%", self.separator, parsers, quotechar='"', ndmin=2)

        lines = text.translate(_FORTRAN).split("\n")
        try:
            return parse(lines)
        except ValueError:  # Try again without padding and blank cells, which NumPy refuses.
            return parse([line.partition("%")[0].strip().rstrip(_PADDING) for line in lines])


def blocks(stream: TextIO, first: int, separator: str | None, start: str = "") -> Iterator[Block]:
    """The blocks that hold data, from the text `start` and then the rest of the stream."""
    while text := start + stream.read(_BLOCK) + _line(stream):
        require_true_comments(text, first)
        block = Block(first, text, separator)
        first, start = first + text.count("\n"), ""
        if next(block.data_lines(), None):
            yield block


def _refuse(number: int, line: str, cause: str) -> NoReturn:
    raise InputError(f"line {number}: {cause}, in {reprlib.repr(line)}")
