"""Matrix Market files: coordinate or array; real, integer or pattern."""

import itertools
import re
import reprlib
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np

from verify.errors import InputError, unknown, within
from verify.io.entries import Entries, require_size, require_square
from verify.io.text import Block, blocks, numbered_lines, open_text, uncommented
from verify.numerics.arrays import Floats, Indices

_LAYOUTS = ("coordinate", "array")
_FIELDS = ("real", "double", "integer", "unsigned-integer", "pattern")
# The factor from entry (i, j) to entry (j, i); 0 if the file stores both.
_MIRRORS = {"general": 0, "symmetric": 1, "hermitian": 1, "skew-symmetric": -1}

_BANNER = re.compile(r'[\s"]*%+\s*matrixmarket\b([^"]*)', re.IGNORECASE)
_SIZE = re.compile(r"\+?[0-9]{1,30}(\.[0-9]{0,30})?(e\+?[0-9]{1,2})?", re.IGNORECASE)
_LINES_BEFORE_BANNER = 20
# The third line of a Harwell-Boeing or Rutherford-Boeing file: a type like RUA, and the sizes.
_BOEING = re.compile(r"[rcipq][suhzr][ae](\s+\d+){3,4}\s*", re.IGNORECASE)


class _Header(NamedTuple):
    layout: str
    field: str
    mirror: int
    shape: tuple[int, int]
    entries: int
    lines: int  # How many lines the header takes.


def has_banner(path: Path) -> bool:
    with open_text(path) as stream:
        return _find_banner(numbered_lines(stream)) is not None


def read_entries(path: Path, square: bool = False) -> Entries:
    """With `square`, another shape is refused before the body is read."""
    with open_text(path) as stream:
        header = _read_header(stream, square)
        entries = Entries(header.shape, *_read_body(stream, header, finite=square))
    if header.mirror:
        if pair := entries.first_with_mirror(entries.rows < entries.columns):
            column, row = (index + 1 for index in pair)
            raise InputError(
                f"a symmetric file holds one triangle, but both ({row}, {column}) and "
                f"({column}, {row}) are here; if it holds the whole matrix, call it 'general'"
            )
        entries = entries.mirrored(header.mirror)
    require_size(header.shape, len(entries.values))
    return entries


def _words(line: str) -> list[str]:
    return uncommented(line).replace(";", " ").split()


def _find_banner(lines: Iterator[tuple[int, str]]) -> tuple[int, str] | None:
    for number, line in itertools.islice(lines, _LINES_BEFORE_BANNER):
        if banner := _BANNER.match(line):
            return number, banner[1]
        if number == 3 and _BOEING.fullmatch(line):
            raise InputError(
                "this is a Harwell-Boeing or Rutherford-Boeing file, which is not supported; "
                "convert it to Matrix Market (SuiteSparse offers each matrix in both)"
            )
    return None


def _read_header(stream: TextIO, square: bool) -> _Header:
    lines = numbered_lines(stream)
    if not (banner := _find_banner(lines)):
        raise InputError("no %%MatrixMarket banner; if it is an edge list or a table, name it .txt")
    with within(f"line {banner[0]}"):
        layout, field, mirror = _parse_banner(_words(banner[1].lower()))
    for number, line in lines:
        if _words(line):
            with within(f"line {number}"):
                shape, entries = _parse_sizes(_words(line), layout, mirror)
                if square or mirror:
                    require_square(shape)
                require_size(shape, entries)
            return _Header(layout, field, mirror, shape, entries, number)
    raise InputError("the file ends before its line of sizes")


def _parse_banner(words: list[str]) -> tuple[str, str, int]:
    if len(words) != 4 or words[0] != "matrix":
        raise InputError(
            "expected a banner like '%%MatrixMarket matrix coordinate real general', "
            f"but its words are {' '.join(words)!r:.80}"
        )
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


def _parse_sizes(words: list[str], layout: str, mirror: int) -> tuple[tuple[int, int], int]:
    names = ("rows", "columns") if layout == "array" else ("rows", "columns", "entries")
    if len(words) != len(names) or not all(map(_SIZE.fullmatch, words)):
        found = reprlib.repr(" ".join(words))
        raise InputError(f"expected the whole numbers of {', '.join(names)}; found {found}")
    if any(Fraction(word).denominator > 1 for word in words):
        raise InputError(f"the sizes {' '.join(words)} are not whole numbers")
    size, width, *stated = (int(Fraction(word)) for word in words)
    entries = stated[0] if stated else size * (size + mirror) // 2 if mirror else size * width
    return (size, width), entries


def _read_body(stream: TextIO, header: _Header, finite: bool) -> tuple[Indices, Indices, Floats]:
    source = f"the banner's '{header.layout} {header.field}'"
    places, parts, count = [np.empty((0, 2), np.int32)], [np.empty(0)], 0
    for block in blocks(stream, header.lines + 1, None):
        # Spreadsheets write semicolons. An empty cell then shows as a line that is too short.
        block = block._replace(text=block.text.replace(";", " "))
        if header.layout == "array":
            values = block.numbers(1, source)[:, 0]
            block.refuse(finite & ~np.isfinite(values), "not a finite binary64 number")
        else:
            pairs, values = block.entries(2 if header.field == "pattern" else 3, source, finite)
            _check_places(block, pairs, values, header)
            places.append(pairs.astype(np.int32) - 1)
        if "integer" in header.field:
            block.refuse(values != np.rint(values), "a fraction in an integer matrix")
        beyond = np.arange(count, count + len(values)) >= header.entries
        block.refuse(beyond, f"more entries than the {header.entries:,} that the header gives")
        parts.append(values)
        count += len(values)
    if count < header.entries:
        raise InputError(f"the file ends after {count:,} of its {header.entries:,} entries")
    if header.layout == "coordinate":
        rows, columns = np.concatenate(places).T
    elif header.mirror:  # An array runs down each column in turn: here, of the lower triangle.
        columns, rows = np.triu_indices(header.shape[0], int(header.mirror < 0))
    else:
        columns, rows = np.divmod(np.arange(count), max(header.shape[0], 1))
    return rows, columns, np.concatenate(parts)


def _check_places(block: Block, pairs: Indices, values: Floats, header: _Header) -> None:
    for index, size in zip(pairs.T, header.shape, strict=True):
        block.refuse(index < 1, "an index below 1 (Matrix Market counts from 1)")
        block.refuse(index > size, f"an index above {size:,}")
    if header.mirror < 0:
        diagonal = (pairs[:, 0] == pairs[:, 1]) & (values != 0)
        block.refuse(diagonal, "a skew-symmetric matrix has only zeros on its diagonal")
