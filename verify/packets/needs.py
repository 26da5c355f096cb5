"""Which of the user's files a worker with no shared disk needs. No data is read."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from verify import catalogue
from verify.errors import InputError
from verify.foreign.naming import Address
from verify.readers.toml import read_table
from verify.workers import mirror
from verify.workers.parcels import files_under

_NOT_FILES = ("operation", "description", "kernel")
_LONGEST_PATH = 4096


def needs(case: str, kernels: Iterable[str | None]) -> Iterator[Path]:
    """Some may not exist. A case that cannot be read is left for the worker to explain."""
    named = [(name, Path()) for name in kernels if name]
    if case not in catalogue.bundled():
        yield (file := Path(case))
        with contextlib.suppress(InputError, OSError):
            table = read_table(file)
            values = [value for key, value in table.items() if key not in _NOT_FILES]
            yield from (file.parent / mirror.here(text) for text in set(_texts(values)))
            if None in kernels and isinstance(own := table.get("kernel"), str):
                named.append((own, file.parent))
    for name, folder in named:
        try:
            address = Address.parse(name, folder)
        except InputError:  # One of ours.
            continue
        for searched in [address.file.parent] if address.file else {folder, Path()}:
            yield from files_under(searched, ".py")
        yield from filter(None, [address.file])


def _texts(values: Iterable[object]) -> Iterator[str]:
    for value in values:
        if isinstance(value, dict | list):
            yield from _texts(value.values() if isinstance(value, dict) else value)
        elif isinstance(value, str) and len(os.fsencode(value)) < _LONGEST_PATH:
            yield value
