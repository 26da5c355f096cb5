"""Keeps references on disk, under the hash of all that determines them."""

import contextlib
import hashlib
import io
import os
import shutil
import tempfile
from collections.abc import Callable, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

T = TypeVar("T")
Arrays = Sequence[NDArray[Any]]

CAPACITY = 4 << 30  # Bytes. The entries that were used longest ago make room.
_SPARE_DISK = 1 << 30


class Cache:
    """Remembers nothing. A name tells apart all that is asked about one case."""

    def arrays(self, name: str, compute: Callable[[], Arrays]) -> Arrays:
        return compute()

    def value(self, name: str, kind: type[T], compute: Callable[[], T]) -> T:
        """Of records and fractions."""
        return compute()


NO_CACHE = Cache()


class DiskCache(Cache):
    """An entry is the file `key.digest`, where the digest is of the key and the content.

    So one that is damaged, cut short or filed under another key is never read.
    """

    def __init__(self, folder: Path, identity: str) -> None:
        self._folder, self._identity = folder, identity

    def arrays(self, name: str, compute: Callable[[], Arrays]) -> Arrays:
        key = hashlib.sha256(ascii((self._identity, name)).encode()).hexdigest()
        with contextlib.suppress(OSError):
            if (found := self._read(key)) is not None:
                return found
        found = compute()
        with contextlib.suppress(OSError):  # The proof needs no cache.
            self._write(key, found)
        return found

    def value(self, name: str, kind: type[T], compute: Callable[[], T]) -> T:
        def encoded() -> Arrays:
            return [np.frombuffer(msgspec.json.encode(compute(), enc_hook=str), np.uint8)]

        (text,) = self.arrays(name, encoded)
        return msgspec.json.decode(text.tobytes(), type=kind, dec_hook=lambda _, x: Fraction(x))

    def _read(self, key: str) -> Arrays | None:
        for path in self._folder.glob(f"{key}.*"):
            with path.open("rb") as stream:
                if path.name == _name(key, stream):
                    os.utime(path)
                    found = []
                    while stream.peek(1):
                        found.append(np.load(stream))
                    return found
            path.unlink()
        return None

    def _write(self, key: str, arrays: Arrays) -> None:
        size = sum(array.nbytes for array in arrays)
        self._folder.mkdir(parents=True, exist_ok=True)
        if size > min(CAPACITY // 8, shutil.disk_usage(self._folder).free - _SPARE_DISK):
            return
        self._make_room(size)
        handle, name = tempfile.mkstemp(dir=self._folder)
        try:
            with open(handle, "w+b") as stream:  # noqa: PTH123 (a descriptor)
                for array in arrays:
                    np.save(stream, array)
                final = _name(key, stream)
            Path(name).replace(self._folder / final)
        finally:
            Path(name).unlink(missing_ok=True)

    def _make_room(self, size: int) -> None:
        held = [(path.stat(), path) for path in self._folder.iterdir()]
        for status, path in sorted(held, key=lambda entry: -entry[0].st_mtime):
            if (size := size + status.st_size) > CAPACITY:
                path.unlink(missing_ok=True)


def _name(key: str, stream: io.BufferedIOBase) -> str:
    """Leaves the stream at its start."""
    stream.seek(0)
    digest = hashlib.file_digest(stream, lambda: hashlib.sha256(key.encode()))
    stream.seek(0)
    return f"{key}.{digest.hexdigest()}"
