"""Reads an array or a matrix from a path, a table of options, or an object in memory."""

import os
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, Literal, TypeVar, cast

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from verify import limits
from verify.backends import exchange
from verify.backends.layout import Strides
from verify.backends.sparse import csr_parts, sparse_to_scipy
from verify.errors import InputError, within
from verify.io import edges, matrix_market, mirror, npy, tables
from verify.io.entries import Entries, require_square
from verify.io.headings import headings_of
from verify.io.keys import Keys, convert
from verify.io.listing import Matrix, StoredMatrix
from verify.io.matlab import read_mat
from verify.io.npz import read_npz
from verify.io.printed import as_printed
from verify.io.safetensors import read_safetensors
from verify.io.text import open_text
from verify.numerics.arrays import WORTH_A_LAUNCH, DeviceArray, Floats, Indices, Sparse
from verify.numerics.formats import BFLOAT16, BFLOAT16_BITS, Format, format_of
from verify.numerics.kept import table_of

_MATRIX_MARKET = (".mtx", ".mm")
_BINARY = (".npy", ".npz", ".mat", ".safetensors")
_PICKLES = (".pt", ".pth", ".pkl", ".ckpt")


class FileKeys(Keys):
    """A data file with its options, in place of a bare path."""

    file: str
    variable: str | None = None


class MatrixKeys(FileKeys):
    format: Literal["edges", "dense"] | None = None
    ids: edges.Numbering | None = None
    undirected: bool | None = None


F = TypeVar("F", bound=FileKeys)


def names_a_file(value: object) -> bool:
    return isinstance(value, str | os.PathLike | dict)


class Sources:
    """Reads the data that one case names. It keeps the files' paths, and notes for the user."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.files: list[Path] = []
        self.notes: list[str] = []
        self._ids: Indices | None = None  # Of the rows of the last edge list.

    def path(self, name: str) -> Path:
        if not name or "\0" in name:
            raise InputError(f"{name!r} is not the name of a file")
        self.files.append(self.folder / mirror.here(name))
        return self.files[-1]

    def file(self, value: object, kind: type[F]) -> tuple[Path, F]:
        """The path and the options, from a path or a table."""
        keys = convert(value if isinstance(value, dict) else {"file": value}, kind)
        return self.path(keys.file), keys

    def array(
        self,
        value: object,
        rows: int = 0,
        storage: Format | None = None,
        result: Format | None = None,
        name: str | None = None,
    ) -> NDArray[Any]:
        """A dense array in the type that it is stored in. A .npy file is mapped, not yet read.

        A format that has no vectors may hold one of length `rows` as a row. NumPy saves
        bfloat16 as two void bytes. They are taken as that if `storage` says so, and in any
        output, whose declared type is `result`. Of several arrays, `name` is the default.
        """
        if not names_a_file(value):
            return _in_memory(value)
        path, keys = self.file(value, FileKeys)
        with within(path):
            if (found := _read_known_format(path, keys.variable, False, name)) is None:
                with open_text(path) as stream:
                    found = tables.read_numbers(tables.open_table(stream), rows, self._note)
        array = found.dense() if isinstance(found, Entries) else found
        if result and result.itemsize == 1:
            array = npy.from_bits(array, result)
        void, unsigned = array.dtype == np.dtype("V2"), array.dtype.name == "uint16"
        if (void and result) or (BFLOAT16 in (storage, result) and (void or unsigned)):
            bits: NDArray[Any] = array.astype(np.uint16) if array.dtype.kind == "u" else array
            return bits.view(BFLOAT16_BITS)
        if result and _suffix(path) not in _BINARY:
            array = as_printed(array, result)
        return array.T if array.shape == (1, rows) and _suffix(path) != ".npy" else array

    def array_there(
        self, value: object, rows: int, storage: Format | None
    ) -> tuple[DeviceArray, Format]:
        """As `array`, with its type. But many floats on a GPU stay there, for `widened`."""
        if exchange.is_array(value) and exchange.is_on_gpu(value):
            array, kind = exchange.adopt(value)
            if (
                not isinstance(array, np.ndarray)
                and WORTH_A_LAUNCH <= array.size <= limits.ELEMENTS
            ):
                return array, kind
        return (stored := self.array(value, rows, storage)), format_of(stored)

    def matrix(self, value: object, like: "Sparse | None" = None) -> Matrix:
        """A square matrix. An edge list takes its ids from `like`, the matrix read before it.

        A CSR matrix that has not changed since it was last read gives the very same result.
        """
        if (parts := csr_parts(value)) is None:
            return self._matrix(value, like)
        table, shape = table_of(value), tuple(cast(Any, value).shape)
        then, found = table.get(shape, ((), None))
        if found is None or not all(map(exchange.are_equal, parts, then)):
            table[shape] = _, found = list(map(exchange.copy_of, parts)), self._matrix(value, like)
        return cast(Matrix, found)

    def _matrix(self, value: object, like: "Sparse | None") -> Matrix:
        if scipy.sparse.issparse(value := sparse_to_scipy(value)):
            return _square(Entries.of(value))
        if not names_a_file(value):
            return _square(_in_memory(value))
        path, keys = self.file(value, MatrixKeys)
        with within(path):
            if (found := _read_known_format(path, keys.variable, square=True)) is None:
                with open_text(path) as stream:
                    return self._from_table(tables.open_table(stream), keys, like)
            if extra := keys.given("format", "ids", "undirected"):
                raise InputError(f"{extra[0]!r} is for a table in a CSV or text file")
            return _square(found)

    def strides(self, value: object, stored: NDArray[Any]) -> Strides | None:
        """The strides of `stored`, as `array` read it from `value`. A file may be column-major."""
        if exchange.is_array(value):
            array = exchange.adopt(value)[0]
            is_host = isinstance(array, np.ndarray)
            return Strides.of(array, array.ctypes.data if is_host else array.data.ptr)
        return Strides.of(stored, 0)

    def within(self, value: object) -> AbstractContextManager[None]:
        """If the value that was just read is a file, put its name before any error."""
        return within(self.files[-1]) if names_a_file(value) else nullcontext()

    def _note(self, note: str) -> None:
        self.notes.append(f"{mirror.at_home(self.files[-1])}: {note}")

    def _from_table(self, table: tables.Table, keys: MatrixKeys, like: "Sparse | None") -> Matrix:
        form = keys.format or ("edges" if keys.given("ids", "undirected") else None)
        may_be_edges = table.columns in (2, 3) or headings_of(table)
        if form == "dense" or not (form or may_be_edges):
            why = "with neither 2 nor 3 columns, nor a source and a target, it is not an edge list"
            with within("as a dense matrix" if form else why):
                return _square(tables.read_numbers(table, table.columns, self._note))
        listed = edges.read_edges(table, form == "edges", self._note)
        numbering, undirected = keys.ids or "sorted", bool(keys.undirected)
        known: Indices | None = None
        if like is not None and numbering != "sorted":
            known = np.arange(like.shape[0]) + (numbering == "from-1")
        elif like is not None and (known := self._ids) is None:
            raise InputError(
                'the operator has no ids; set { file = "...", ids = "from-0" } or "from-1"'
            )
        entries, self._ids = edges.numbered(listed, numbering, undirected, known)
        self._note(edges.describe(self._ids, undirected))
        tables.note_headings(table, self._note)
        return _square(entries)


def widened(stored: DeviceArray, kind: Format) -> Floats:
    """A copy in binary64, on the same device."""
    if isinstance(stored, np.ndarray):
        return npy.real_floats(stored)
    found: Floats = exchange.widened(stored.reshape(-1, stored.shape[-1]), kind)
    return found.reshape(stored.shape)


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _read_known_format(
    path: Path, variable: str | None, square: bool, default: str | None = None
) -> NDArray[Any] | Entries | None:
    """Read a file whose name or banner gives its format. None for a plain table of numbers."""
    if (suffix := _suffix(path)) == ".npz":
        return read_npz(path, variable or None, default)
    if suffix == ".safetensors":
        return read_safetensors(path, variable or None, default)
    if suffix in _PICKLES:
        raise InputError("pickles are never loaded; save the tensor as .safetensors or .npy")
    if suffix == ".mat":
        return read_mat(path, variable, square)
    if variable:
        raise InputError("'variable' is for a .mat or .npz file, or .safetensors")
    if suffix == ".npy":
        return npy.open_array(path)
    if suffix in _MATRIX_MARKET or matrix_market.has_banner(path):
        return matrix_market.read_entries(path, square)
    return None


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
    return Matrix(canonical := found.square(), StoredMatrix.of(found, canonical))
