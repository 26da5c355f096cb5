"""An array or a matrix, from whatever stands for it: a path, a table of options, or an object."""

import os
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple, get_args

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from verify import limits
from verify.backends import exchange
from verify.backends.layout import Strides
from verify.errors import InputError, within
from verify.io import edges, matrix_market, mirror, npy, tables
from verify.io.entries import Entries, require_square
from verify.io.listing import Listing, Matrix
from verify.io.matlab import read_mat
from verify.io.npz import read_npz
from verify.io.printed import as_printed
from verify.io.text import open_text
from verify.io.toml import check_keys, choice, field
from verify.numerics.arrays import Indices, Sparse
from verify.numerics.formats import BFLOAT16, BFLOAT16_BITS, Format

_MATRIX_MARKET = (".mtx", ".mm")
_BINARY = (".npy", ".npz", ".mat")
_EDGE_KEYS = ("ids", "undirected")


class Sources:
    """Reads what one case names, and remembers which files those were and how they were taken."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.files: list[Path] = []
        self.notes: list[str] = []
        self._ids: Indices | None = None

    def path(self, name: "str | os.PathLike[str]") -> Path:
        if not os.fspath(name) or "\0" in os.fspath(name):
            raise InputError(f"{name!r} is not the name of a file")
        self.files.append(self.folder / mirror.here(name))
        return self.files[-1]

    def array(
        self,
        value: object,
        rows: int = 0,
        storage: Format | None = None,
        result: Format | None = None,
    ) -> NDArray[Any]:
        """In its own type, and perhaps not yet read.

        A format that has no vectors may hold one of length `rows` as a row. NumPy saves
        bfloat16 as two void bytes. They are taken as that if `storage` says so, and in any
        output, whose declared type is `result`.
        """
        if (file := self._file(value, ())) is None:
            return _in_memory(value)
        with within(file.path):
            found = file.dense(rows, self._noter(file))
        array = found.dense() if isinstance(found, Entries) else found
        void, unsigned = array.dtype == np.dtype("V2"), array.dtype.name == "uint16"
        if (void and result) or (BFLOAT16 in (storage, result) and (void or unsigned)):
            bits: NDArray[Any] = array.astype(np.uint16) if array.dtype.kind == "u" else array
            return bits.view(BFLOAT16_BITS)
        if result and file.suffix not in _BINARY:
            array = as_printed(array, result)
        return array.T if array.shape == (1, rows) and file.suffix != ".npy" else array

    def matrix(self, value: object, like: "Sparse | None" = None) -> Matrix:
        """A square one. An edge list takes its ids from `like`, the matrix read before it."""
        if (file := self._file(value, ("format", *_EDGE_KEYS))) is None:
            value = exchange.sparse_to_scipy(value)
            return _square(Entries.of(value) if scipy.sparse.issparse(value) else _in_memory(value))
        with within(file.path):
            found = file.described(square=True)
            if found is None:
                return self._from_table(file, like)
            if extra := next((key for key in ("format", *_EDGE_KEYS) if key in file.options), None):
                raise InputError(f"{extra!r} is for a table in a CSV or text file")
            return _square(found)

    def strides(self, value: object, stored: NDArray[Any]) -> Strides | None:
        """Of what `array` has just read for the value. A file may be in Fortran's order."""
        if exchange.is_array(value):
            array = exchange.adopt(value)[0]
            is_host = isinstance(array, np.ndarray)
            return Strides.of(array, array.ctypes.data if is_host else array.data.ptr)
        return Strides.of(stored, 0)

    def within(self, value: object) -> AbstractContextManager[None]:
        """Name the file that was just read for a value, if any, in what is wrong with it."""
        is_file = isinstance(value, str | os.PathLike | dict)
        return within(self.files[-1]) if is_file else nullcontext()

    def _noter(self, file: "_File") -> Callable[[str], None]:
        return lambda note: self.notes.append(f"{mirror.at_home(file.path)}: {note}")

    def _file(self, value: object, keys: tuple[str, ...]) -> "_File | None":
        if isinstance(value, str | os.PathLike):
            return _File(self.path(value), {})
        if not isinstance(value, dict):
            return None
        check_keys(value, ("file", "variable", *keys))
        name = value.get("file")
        path = self.path(name if isinstance(name, os.PathLike) else field(value, "file", str))
        return _File(path, value)

    def _from_table(self, file: "_File", like: "Sparse | None") -> Matrix:
        options = file.options
        form = choice(options, "format", ("", "edges", "dense"))
        form = form or "edges" * any(key in options for key in _EDGE_KEYS)
        with open_text(file.path) as stream:
            table = tables.open_table(stream)
            if not form and table.columns in (2, 3):
                lines = len(table.sample)
                advice = 'set { file = "...", format = "edges" } or "dense"'
                if lines == table.columns:
                    raise InputError(
                        f"this could be {lines} edges or a {lines} by {lines} matrix; {advice}"
                    )
                if lines == table.columns + 1 and table.starts_numbered:
                    raise InputError(
                        "the first line could be an edge or the columns' numbers of a "
                        f"{table.columns} by {table.columns} matrix; {advice}"
                    )
            elif form != "edges":
                with within(
                    "as a dense matrix"
                    if form
                    else "with neither 2 nor 3 columns, it is no edge list"
                ):
                    return _square(tables.read_numbers(table, table.columns, self._noter(file)))
            listed = edges.read_edges(table)
        if not form and (other := listed.other_reading(table)):
            raise InputError(
                f"the first line could be an edge or {other}; remove it, or set "
                '{ file = "...", format = "edges" }'
            )
        numbering = choice(options, "ids", get_args(edges.Numbering))
        undirected, known = field(options, "undirected", bool, False), None
        if like is not None and numbering != "sorted":
            known = np.arange(like.shape[0]) + (numbering == "from-1")
        elif like is not None and (known := self._ids) is None:
            raise InputError(
                'the operator has no ids; set { file = "...", ids = "from-0" } or "from-1"'
            )
        entries, self._ids = edges.numbered(listed, numbering, undirected, known)
        self._noter(file)(edges.describe(self._ids, undirected))
        tables.note_headings(table, self._noter(file))
        return _square(entries)


class _File(NamedTuple):
    path: Path
    options: Mapping[str, object]

    @property
    def suffix(self) -> str:
        return Path(self.path.name.lower().removesuffix(".gz")).suffix

    def described(self, square: bool) -> NDArray[Any] | Entries | None:
        """What a file that describes itself holds. None for a plain table."""
        variable = field(self.options, "variable", str, "") or None
        if self.suffix == ".npz":
            return read_npz(self.path, variable)
        if self.suffix == ".mat":
            return read_mat(self.path, variable, square)
        if variable:
            raise InputError("'variable' is for a .mat or .npz file")
        if self.suffix == ".npy":
            return npy.open_array(self.path)
        if self.suffix in _MATRIX_MARKET or matrix_market.has_banner(self.path):
            return matrix_market.read_entries(self.path, square)
        return None

    def dense(self, rows: int, note: Callable[[str], None]) -> NDArray[Any] | Entries:
        if (found := self.described(square=False)) is not None:
            return found
        with open_text(self.path) as stream:
            return tables.read_numbers(tables.open_table(stream), rows, note)


def _in_memory(value: object) -> NDArray[Any]:
    array = exchange.to_host(value)
    limits.require(array.size, limits.ELEMENTS, "elements")
    return array


def _square(found: NDArray[Any] | Entries) -> Matrix:
    if not isinstance(found, Entries):
        require_square(found.shape)
        rows, columns = np.nonzero(values := npy.real_floats(found))
        limits.require(len(rows), limits.ENTRIES, "entries")
        found = Entries((len(found), len(found)), rows, columns, values[rows, columns])
    return Matrix(canonical := found.square(), Listing.of(found, canonical))
