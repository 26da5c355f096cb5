"""Keeps references on disk, under the hash of all that determines them."""

import contextlib
import functools
import hashlib
import io
import shutil
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any, TypeVar

import diskcache
import msgspec
import numpy as np
from numpy.typing import NDArray

T = TypeVar("T")
Arrays = Sequence[NDArray[Any]]

CAPACITY = 4 << 30  # Bytes. Past it, the entries that were used longest ago are removed.
_SPARE_DISK = 1 << 30  # Bytes that the cache leaves free.
_SETTINGS = {
    "eviction_policy": "least-recently-used",
    "disk_min_file_size": 0,  # Every entry is a file, and SQLite holds only the index.
    # Mapped memory fails on network disks, and kills the process if its file is cut short.
    "sqlite_journal_mode": "truncate",
    "sqlite_mmap_size": 0,
    "sqlite_synchronous": 0,  # A damaged cache is detected, so we need not wait for the disk.
}


class Cache:
    """A cache that keeps nothing. `name` must tell apart everything computed for one case."""

    def arrays(self, name: str, compute: Callable[[], Arrays]) -> Arrays:
        return compute()

    def value(self, name: str, kind: type[T], compute: Callable[[], T]) -> T:
        """For what msgspec can encode as JSON, and fractions."""
        return compute()


NO_CACHE = Cache()


class DiskCache(Cache):
    """diskcache does not check content, so each entry is tagged with a hash of key and bytes."""

    def __init__(self, folder: Path, identity: str) -> None:
        self._folder, self._identity = folder, identity

    def arrays(self, name: str, compute: Callable[[], Arrays]) -> Arrays:
        key = hashlib.sha256(ascii((self._identity, name)).encode()).hexdigest()
        with _ignoring_failures(self._folder), _open(self._folder) as store:
            stream, tag = store.get(key, read=True, tag=True)
            with stream or contextlib.nullcontext():
                if stream and tag == _digest(key, stream):
                    return list(np.load(stream).values())
        found = compute()
        with _ignoring_failures(self._folder), _open(self._folder) as store:
            _remove_unindexed_files(self._folder)
            free = shutil.disk_usage(self._folder).free - _SPARE_DISK
            if sum(array.nbytes for array in found) <= min(CAPACITY // 8, free):
                np.savez(stream := io.BytesIO(), *found)
                store.set(key, stream, read=True, tag=_digest(key, stream))
                store.cull()
        return found

    def value(self, name: str, kind: type[T], compute: Callable[[], T]) -> T:
        def encoded() -> Arrays:
            return [np.frombuffer(msgspec.json.encode(compute(), enc_hook=str), np.uint8)]

        (text,) = self.arrays(name, encoded)
        return msgspec.json.decode(text.tobytes(), type=kind, dec_hook=lambda _, x: Fraction(x))


def _open(folder: Path) -> Any:
    return diskcache.Cache(folder, timeout=5, size_limit=CAPACITY, **_SETTINGS)


@contextlib.contextmanager
def _ignoring_failures(folder: Path) -> Iterator[None]:
    """A proof needs no cache. Skip one that is busy or unwritable, and delete a damaged one."""
    try:
        yield
    except Exception as error:  # A damaged index can make diskcache raise anything.
        is_busy = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY
        if not (is_busy or isinstance(error, OSError | MemoryError | diskcache.Timeout)):
            shutil.rmtree(folder, ignore_errors=True)


@functools.cache
def _remove_unindexed_files(folder: Path) -> None:
    """A write that was killed leaves a file which the size limit does not count."""
    with _open(folder) as store:
        store.check(fix=True)


def _digest(key: str, stream: io.BufferedIOBase) -> str:
    """Hash the key and the content, and rewind the stream."""
    stream.seek(0)
    digest = hashlib.file_digest(stream, lambda: hashlib.sha256(key.encode()))
    stream.seek(0)
    return digest.hexdigest()
