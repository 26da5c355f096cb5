"""Sparse matrices from any library."""

import sys
from typing import Any

import numpy as np
import scipy.sparse

from verify.backends.exchange import export_errors, library_of, to_host
from verify.errors import InputError
from verify.numerics.arrays import in_rows


def csr_parts(value: Any) -> tuple[Any, ...] | None:
    """The three arrays of a CSR matrix of SciPy, CuPy or PyTorch, in that library."""
    library = library_of(value)
    if library == "torch" and value.layout == sys.modules["torch"].sparse_csr:
        return value.detach().values(), value.col_indices(), value.crow_indices()
    if (library == "cupy" or scipy.sparse.issparse(value)) and getattr(
        value, "format", ""
    ) == "csr":
        return value.data, value.indices, value.indptr
    return None


def sparse_to_scipy(value: Any) -> Any:
    """A sparse matrix of CuPy, PyTorch or JAX as one of SciPy. Anything else is left alone.

    Its entries keep their order and their repeats, and CSR stays CSR.
    """
    library = library_of(value)
    if library == "cupy" and hasattr(value, "tocoo"):
        listed = value.tocoo()
        parts = listed.data, listed.row, listed.col
    elif library == "torch" and value.layout != sys.modules["torch"].strided:
        with export_errors():
            listed = value.detach().to_sparse_coo()
        parts = listed._values(), *listed._indices()  # These two leave repeats unsummed.
    elif library == "jax" and hasattr(value, "nse"):
        listed = value.to_bcoo() if hasattr(value, "to_bcoo") else value
        if getattr(listed, "n_sparse", None) != 2:
            raise InputError("expected a BCOO or BCSR matrix with no batch or dense dimensions")
        real = (listed.indices < np.array(value.shape)).all(axis=1)  # The rest is padding.
        parts = listed.data[real], *listed.indices[real].T
    else:
        return value
    if len(parts) != 3 or len(value.shape) != 2:
        raise InputError(f"expected a matrix, found the shape {tuple(value.shape)}")
    data, rows, columns = map(to_host, parts)
    wide = data.astype(np.float32) if data.itemsize == 2 else data  # SciPy has no 16-bit floats.
    found = scipy.sparse.coo_array((wide, (rows, columns)), shape=tuple(value.shape))
    is_csr = "csr" in f"{type(value).__name__} {getattr(value, 'layout', '')}".lower()
    is_square = found.shape[0] == found.shape[1]
    return in_rows(found.shape[0], rows, columns, wide) if is_csr and is_square else found
