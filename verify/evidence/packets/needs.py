"""Which of the user's files a worker with no shared disk needs. No data is read."""

import contextlib
import importlib.util
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from verify.checking.functions.address import Address
from verify.checking.functions.modules import is_users
from verify.errors import InputError
from verify.evidence.packets.origin import file_hash
from verify.io import mirror
from verify.io.paths import located
from verify.io.toml import read_table
from verify.operations import catalogue
from verify.replay.files import content_hash
from verify.runtime.parcels import files_under

_NOT_FILES = ("operation", "description", "kernel")
_LONGEST_PATH = 4096


def needs(case: str, kernels: Sequence[str | None]) -> Iterator[Path]:
    """Some may not exist."""
    if case not in catalogue.bundled():
        yield (file := located(case))
        values = [value for key, value in _table(case).items() if key not in _NOT_FILES]
        yield from (file.parent / mirror.here(text) for text in set(_texts(values)))
    for address in _addresses(case, kernels):
        if address.file:
            yield address.file
            yield from files_under(Path(os.path.realpath(address.file)).parent, ".py")
            continue
        for searched in {address.folder, Path()}:
            yield from files_under(searched, ".py")
        yield from filter(is_users, _package_files(address.place))


def installed(case: str, kernels: Sequence[str | None]) -> Iterator[tuple[str, str]]:
    """The kernels' packages that are installed here. They are not sent, but compared."""
    for address in _addresses(case, kernels):
        files = [] if address.file else _package_files(address.place)
        if files and not any(map(is_users, files)):
            yield address.place, package_hash(address.place)


def package_hash(module: str) -> str:
    return content_hash(ascii(sorted(map(file_hash, _package_files(module)))).encode())


def _package_files(module: str) -> list[Path]:
    """The sources of its outermost package. Finding that runs none of its code."""
    if (spec := importlib.util.find_spec(module.partition(".")[0])) is None:
        return []
    if folders := spec.submodule_search_locations:
        return [file for folder in folders for file in files_under(Path(folder), ".py")]
    return [Path(spec.origin)] if spec.has_location and spec.origin else []


def _table(case: str) -> Mapping[str, object]:
    """A case that cannot be read is left for the worker to explain."""
    with contextlib.suppress(InputError, OSError):
        return {} if case in catalogue.bundled() else read_table(located(case))
    return {}


def _addresses(case: str, kernels: Sequence[str | None]) -> Iterator[Address]:
    named = [(name, Path()) for name in kernels if name]
    if None in kernels and isinstance(own := _table(case).get("kernel"), str):
        named.append((own, located(case).parent))
    for name, folder in named:
        with contextlib.suppress(InputError):  # One of ours.
            yield Address.parse(name, folder)


def _texts(values: Iterable[object]) -> Iterator[str]:
    for value in values:
        if isinstance(value, dict | list):
            yield from _texts(value.values() if isinstance(value, dict) else value)
        elif isinstance(value, str) and len(os.fsencode(value)) < _LONGEST_PATH:
            yield value
