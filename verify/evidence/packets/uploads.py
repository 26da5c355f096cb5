"""Chooses the user's files that go to a cluster with a job. docs/cluster.md states the rules."""

import contextlib
import importlib.util
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from importlib.machinery import PathFinder, all_suffixes
from pathlib import Path

from verify import limits
from verify.checking.functions.address import Address
from verify.checking.functions.modules import is_users, users_import_path
from verify.errors import InputError
from verify.evidence.packets.jobs import Job
from verify.evidence.packets.origin import file_hash
from verify.io import mirror
from verify.io.paths import located
from verify.io.toml import read_table
from verify.operations import catalogue
from verify.replay.files import content_hash
from verify.runtime.bundle import files_under

_NOT_FILES = ("operation", "description", "kernel", "reference")  # Keys of a case file.
_LONGEST_PATH = 4096


def files_of(job: Job) -> Iterator[Path]:
    """Any string in a case file may name a file, so some of these paths lead to nothing."""
    named = {located(job.settings.model)} if job.settings.model else set()
    if job.case not in catalogue.bundled():
        file = located(job.case)
        values = [value for key, value in _table(job.case).items() if key not in _NOT_FILES]
        named |= {file, *(file.parent / mirror.here(text) for text in _strings(values))}
    yield from named
    for address in _addresses(job):
        searched = set(users_import_path())
        if address.file:
            yield address.file
            folders = [Path(os.path.realpath(address.file)).parent]
        else:
            searched |= {address.folder.resolve(), Path.cwd()}
            places = filter(is_users, _package(address.place, address.folder))
            folders = [place if place.is_dir() else place.parent for place in places]
        for folder in folders:
            yield from _whole_folder(folder, named)
        # These come first on the worker's import path, so it never imports a stale copy of its own.
        for folder in searched:
            yield from filter(is_users, files_under(folder, tuple(all_suffixes())))


def _whole_folder(folder: Path, named: Iterable[Path]) -> list[Path]:
    """The files that the case names are sent anyway, and do not count towards the limit."""
    files, exempt = files_under(folder), set(map(os.path.realpath, filter(os.path.isfile, named)))
    size = sum(file.stat().st_size for file in files if os.path.realpath(file) not in exempt)
    if size > limits.SENT_BYTES:
        raise InputError(
            f"{folder}: a cluster gets the function's whole folder, but its {size:,} bytes exceed "
            f"the limit of {limits.SENT_BYTES:,}; move the function to a folder of its own"
        )
    return files


def installed_kernels(job: Job) -> Iterator[tuple[str, str]]:
    """Modules of kernels and references in installed libraries. Their hashes are compared."""
    for address in _addresses(job):
        places = [] if address.file else _package(address.place, address.folder)
        if places and not any(map(is_users, places)):
            yield address.place, package_hash(address.place)


def package_hash(module: str) -> str:
    """Hash the Python sources of the module's outermost package."""
    groups = [files_under(p, (".py",)) if p.is_dir() else [p] for p in _package(module, Path())]
    return content_hash(ascii(sorted(file_hash(f) for files in groups for f in files)).encode())


def _package(module: str, folder: Path) -> list[Path]:
    """The folders of the module's outermost package, or its one file. None of its code is run."""
    name, searched = module.partition(".")[0], [str(folder.resolve()), str(Path.cwd()), *sys.path]
    if (spec := PathFinder.find_spec(name, searched) or importlib.util.find_spec(name)) is None:
        return []
    if spec.submodule_search_locations:
        return list(map(Path, spec.submodule_search_locations))
    return [Path(spec.origin)] if spec.has_location and spec.origin else []


def _table(case: str) -> Mapping[str, object]:
    """A case file that cannot be read counts as empty here. The worker reports the error."""
    with contextlib.suppress(InputError, OSError):
        return {} if case in catalogue.bundled() else read_table(located(case))
    return {}


def _addresses(job: Job) -> Iterator[Address]:
    named = [(name, Path()) for name in job.kernels if name]
    for key in ("reference", "kernel") if None in job.kernels else ("reference",):
        if isinstance(own := _table(job.case).get(key), str):
            named.append((own, located(job.case).parent))
    for name, folder in named:
        with contextlib.suppress(InputError):  # A built-in kernel has no address.
            yield Address.parse(name, folder)


def _strings(values: Iterable[object]) -> Iterator[str]:
    for value in values:
        if isinstance(value, dict | list):
            yield from _strings(value.values() if isinstance(value, dict) else value)
        elif isinstance(value, str) and len(os.fsencode(value)) < _LONGEST_PATH:
            yield value
