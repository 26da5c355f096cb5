"""What a user's function found, and did not find, on the machine where it ran.

A certificate speaks of today's code at home only if the function would find the same there. That
is checked when a worker returns one, and before one from an unfinished run is kept.
"""

import contextlib
import importlib.util
import os
import sys
from collections.abc import Iterator, Sequence
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

from msgspec import Struct

from verify.checking.functions.modules import is_users
from verify.evidence.packets.origin import file_hash

_FORMS = [f"{way}{end}" for way in ("/__init__", "") for end in (*EXTENSION_SUFFIXES, ".py")]
FOLDER, WRITTEN, BUILT = "a folder", "written meanwhile", "made after it was found missing"


class Search(Struct, frozen=True):
    folders: list[str]  # The user's, on the path of modules.
    modules: dict[str, list[str]]  # For each that was sought, what those folders offered.


class Reliance(Struct, frozen=True):
    """Paths are as at home."""

    files: dict[str, str | None]  # The `state` of each, or WRITTEN or BUILT.
    searches: list[Search]
    is_remote: bool

    def holds(self) -> bool:
        return all(state(Path(name)) == due for name, due in self.files.items()) and all(
            offered(name, search.folders) == due
            for search in self.searches
            for name, due in search.modules.items()
        )

    def unsent(self) -> Iterator[str]:
        """The user's files that a worker lacked, or had another copy of."""
        if not self.is_remote:
            return
        for name, due in self.files.items():
            if due != WRITTEN and state(Path(name)) not in (due, None):
                yield name
        for search in self.searches:
            for name, found in search.modules.items():
                here = offered(name, search.folders) or ([] if found else _elsewhere(name))
                yield from (file for file in here if file not in found)


def state(path: Path) -> str | None:
    """A file's hash, FOLDER, or None. A hidden folder, such as Git's, counts as none."""
    with contextlib.suppress(OSError):
        if path.is_file():
            return file_hash(path)
        if path.is_dir() and not path.name.startswith("."):
            return FOLDER
    return None


def offered(module: str, folders: Sequence[str]) -> list[str]:
    """The files that could be it, in the first folder that has any."""
    for folder in folders:
        stem = f"{folder}{os.sep}{module.replace('.', os.sep)}"
        if os.path.isdir(os.path.dirname(stem)):  # noqa: PTH112, PTH120 (there are thousands)
            files = filter(os.path.isfile, (stem + form for form in _FORMS))
            if found := [file for file in files if is_users(Path(file))]:
                return found
    return []


def _elsewhere(module: str) -> list[str]:
    """As an editable install finds it. Finding an outermost module runs none of its code."""
    spec = None if "." in module or module in sys.modules else importlib.util.find_spec(module)
    origin = spec.origin if spec and spec.has_location else None
    return [origin] if origin and is_users(Path(origin)) else []
