"""Square Matrix Market files: coordinate or array; real, integer or pattern; plain or gzipped."""

import gzip
import itertools
import re
import reprlib
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np
from numpy.typing import NDArray

from verify import limits
from verify.arrays import Floats, Indices, Sparse
from verify.errors import InputError, unknown, within
from verify.readers.entries import assemble

_LAYOUTS = ("coordinate", "array")
_FIELDS = ("real", "double", "integer", "unsigned-integer", "pattern")
# What an entry is multiplied by in its mirror image.
_MIRRORS = {"general": 0, "symmetric": 1, "hermitian": 1, "skew-symmetric": -1}

_BANNER = re.compile(r"\s*%+\s*matrixmarket\b(.*)", re.IGNORECASE)
_LINES_BEFORE_BANNER = 20
_LONGEST_LINE = 1 << 20
_BLOCK = 1 << 22
# Fortran writes exponents with a D, and spreadsheets part columns with semicolons.
_PLAIN = str.maketrans("Dd;", "ee ")


class _Header(NamedTuple):
    layout: str
    field: str
    mirror: int
    size: int
    entries: int
    lines: int

    @property
    def columns(self) -> int:
        return 1 if self.layout == "array" else 2 if self.field == "pattern" else 3


class _Block(NamedTuple):
    """Whole lines of the body."""

    first: int  # The number of the first.
    text: str

    def data_lines(self) -> Iterator[tuple[int, str]]:
        for number, line in enumerate(self.text.split("\n"), self.first):
            if _words(line):
                yield number, line.strip()

    def refuse(self, wrong: NDArray[np.bool_], cause: str) -> None:
        """Name the first entry that is wrong, if any is."""
        if wrong.any():
            number, line = next(itertools.islice(self.data_lines(), int(wrong.argmax()), None))
            raise InputError(f"line {number}: {cause}, in {reprlib.repr(line)}")


def read_matrix(path: Path) -> Sparse:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        # A replaced byte does no harm in a comment, and is no number anywhere else.
        with opener(path, "rt", encoding="utf-8-sig", errors="replace") as stream:
            header = _read_header(stream)
            table = _read_body(stream, header)
    except (EOFError, zlib.error) as error:
        raise InputError(f"the gzip data is damaged: {error}") from None
    rows, columns, values = _entries(table, header)
    if header.mirror:
        rows, columns, values = _mirrored(rows, columns, values, header)
    limits.require(len(values), limits.ENTRIES, "entries")
    return assemble(header.size, rows, columns, values)


def _words(line: str) -> list[str]:
    return line.partition("%")[0].replace(";", " ").split()


def _line(stream: TextIO) -> str:
    line = stream.readline(_LONGEST_LINE + 1)
    if len(line) > _LONGEST_LINE:
        raise InputError(f"a line is longer than {_LONGEST_LINE:,} characters")
    return line


def _read_header(stream: TextIO) -> _Header:
    lines = enumerate(iter(lambda: _line(stream), ""), 1)
    for number, line in itertools.islice(lines, _LINES_BEFORE_BANNER):
        if banner := _BANNER.match(line):
            with within(f"line {number}"):
                layout, field, mirror = _parse_banner(_words(banner[1].lower()))
            break
    else:
        raise InputError("no %%MatrixMarket banner: expected a Matrix Market file, in UTF-8")
    for number, line in lines:
        if _words(line):
            with within(f"line {number}"):
                size, entries = _parse_sizes(_words(line), layout, mirror)
            return _Header(layout, field, mirror, size, entries, number)
    raise InputError("the file ends before its line of sizes")


def _parse_banner(words: list[str]) -> tuple[str, str, int]:
    if len(words) != 4 or words[0] != "matrix":
        raise InputError("expected a banner like '%%MatrixMarket matrix coordinate real general'")
    _, layout, field, symmetry = words
    if field == "complex":
        raise InputError("the matrix is complex, and only real ones are supported")
    for kind, word, known in (
        ("layout", layout, _LAYOUTS),
        ("field", field, _FIELDS),
        ("symmetry", symmetry, tuple(_MIRRORS)),
    ):
        if word not in known:
            raise unknown(kind, word, known)
    if field == "pattern" and (layout == "array" or _MIRRORS[symmetry] < 0):
        raise InputError("a pattern has no values, so it cannot be an array or skew-symmetric")
    return layout, field, _MIRRORS[symmetry]


def _parse_sizes(words: list[str], layout: str, mirror: int) -> tuple[int, int]:
    names = ("rows", "columns") if layout == "array" else ("rows", "columns", "entries")
    if len(words) != len(names) or not all(re.fullmatch(r"\+?[0-9]{1,30}", w) for w in words):
        found = reprlib.repr(" ".join(words))
        raise InputError(f"expected the numbers of {', '.join(names)}; found {found}")
    size, width, *stated = map(int, words)
    if size != width:
        raise InputError(f"the matrix is {size:,} by {width:,}, which is not square")
    if not size:
        raise InputError("the matrix has no rows")
    limits.require(size, limits.ROWS, "rows")
    entries = stated[0] if stated else size * (size + mirror) // 2 if mirror else size * size
    limits.require(entries, limits.ENTRIES, "entries")
    return size, entries


def _read_body(stream: TextIO, header: _Header) -> Floats:
    tables, count, first = [np.empty((0, header.columns))], 0, header.lines + 1
    while text := stream.read(_BLOCK) + _line(stream):
        block = _Block(first, text)
        first += text.count("\n")
        if next(block.data_lines(), None) is None:
            continue
        table = _parse(block, header)
        beyond = np.arange(count, count + len(table)) >= header.entries
        block.refuse(beyond, f"more entries than the {header.entries:,} that the header gives")
        _check(block, table, header)
        tables.append(table)
        count += len(table)
    if count < header.entries:
        raise InputError(f"the file ends after {count:,} of its {header.entries:,} entries")
    return np.concatenate(tables)


def _numbers(text: str) -> Floats:
    return np.loadtxt(text.translate(_PLAIN).split("\n"), comments="%", ndmin=2)


def _parse(block: _Block, header: _Header) -> Floats:
    try:
        table = _numbers(block.text)
        if table.shape[1] == header.columns:
            return table
    except ValueError:
        pass
    for number, line in block.data_lines():
        if cause := _fault(line, header):
            raise InputError(f"line {number}: {cause}, in {reprlib.repr(line)}")
    raise InputError(f"the lines from {block.first} on are not a table of numbers")


def _fault(line: str, header: _Header) -> str | None:
    words = _words(line)
    if any("," in word for word in words):
        return "a comma, which could be a decimal mark or a separator (use points and spaces)"
    if len(words) != header.columns:
        kind = f"{header.layout} {header.field}"
        return f"{len(words)} columns where the banner's '{kind}' has {header.columns}"
    try:
        _numbers(line)
    except ValueError:
        return "not a number"
    return None


def _check(block: _Block, table: Floats, header: _Header) -> None:
    block.refuse(~np.isfinite(table).min(axis=1), "not a finite binary64 number")
    if "integer" in header.field:
        block.refuse(table[:, -1] != np.rint(table[:, -1]), "a fraction in an integer matrix")
    if header.layout == "array":
        return
    row, column = table[:, 0], table[:, 1]
    block.refuse((row != np.rint(row)) | (column != np.rint(column)), "an index is not an integer")
    block.refuse(np.minimum(row, column) < 1, "an index below 1 (Matrix Market counts from 1)")
    block.refuse(np.maximum(row, column) > header.size, f"an index above {header.size:,}")
    if header.mirror < 0:
        diagonal = (row == column) & (table[:, 2] != 0)
        block.refuse(diagonal, "a skew-symmetric matrix has only zeros on its diagonal")


def _entries(table: Floats, header: _Header) -> tuple[Indices, Indices, Floats]:
    values = np.ones(len(table)) if header.field == "pattern" else table[:, -1].copy()
    if header.layout == "coordinate":
        return table[:, 0].astype(np.int32) - 1, table[:, 1].astype(np.int32) - 1, values
    # An array runs down each column in turn: of the lower triangle, if it is mirrored.
    if header.mirror:
        columns, rows = np.triu_indices(header.size, int(header.mirror < 0))
        return rows, columns, values
    return np.arange(len(values)) % header.size, np.arange(len(values)) // header.size, values


def _mirrored(
    rows: Indices, columns: Indices, values: Floats, header: _Header
) -> tuple[Indices, Indices, Floats]:
    lower, upper = rows > columns, rows < columns
    both = np.intersect1d(
        rows[lower].astype(np.int64) * header.size + columns[lower],
        columns[upper].astype(np.int64) * header.size + rows[upper],
    )
    if both.size:
        row, column = (index + 1 for index in divmod(int(both[0]), header.size))
        raise InputError(
            f"a symmetric file holds one triangle, but both ({row}, {column}) and "
            f"({column}, {row}) are here; if it holds the whole matrix, call it 'general'"
        )
    off = lower | upper
    return (
        np.concatenate([rows, columns[off]]),
        np.concatenate([columns, rows[off]]),
        np.concatenate([values, header.mirror * values[off]]),
    )
