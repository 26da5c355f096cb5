"""Which code and which files a certificate rests on."""

import contextlib
import functools
import hashlib
import os
import subprocess
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from verify import __version__
from verify.foreign.modules import is_users
from verify.packets.manifest import Origin
from verify.resources import PACKAGE, PROBES_FOLDER, data_folder

_OURS = ("__pycache__", PROBES_FOLDER.name)  # No kernel rests on what these folders hold.
_opened: list[set[str]] = []


def file_hash(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


@functools.cache
def code_hash() -> str:
    """Of verify's sources, models and bundled cases: the same in a wheel and in a checkout."""
    state = hashlib.sha256()
    trees = {"*.py": PACKAGE, "*.json": PACKAGE}
    trees |= {"*.cu*": data_folder("kernels"), "*.toml": data_folder("fixtures")}
    for pattern, root in trees.items():
        for path in sorted(root.rglob(pattern)):
            state.update(f"{file_hash(path)} {path.relative_to(root).as_posix()}\n".encode())
    return state.hexdigest()


def origin(packet: Path) -> Origin:
    commit = _git("rev-parse", "HEAD")
    inside = packet.resolve().is_relative_to(_git("rev-parse", "--show-toplevel") or os.devnull)
    outside = [f":(exclude,literal){packet.resolve()}"] * inside
    changes = _git("status", "--porcelain", "--untracked-files=no", "--", ":/", *outside)
    modified = None if commit is None or changes is None else bool(changes)
    return Origin(commit, modified, __version__, code_hash())


def _git(*arguments: str) -> str | None:
    """None outside a repository, or without Git."""
    try:
        command = ["git", "--no-optional-locks", *arguments]
        return os.fsdecode(subprocess.check_output(command, stderr=subprocess.DEVNULL)).strip()
    except (OSError, subprocess.CalledProcessError):
        return None


def from_here(path: Path) -> str:
    """The path from the working directory, through the links that it was given through."""
    short = os.path.relpath(path)
    if os.path.realpath(short) != os.path.realpath(path):  # `..` after a link.
        short = os.path.relpath(os.path.realpath(path))
    return Path(short).as_posix()


@contextlib.contextmanager
def files_read(folders: Iterable[Path]) -> Iterator[set[Path]]:
    """Afterwards: the modules that were imported, and what Python read under these folders.

    Installed libraries are left out, and so are hidden folders, where caches lie.
    """
    _listen()
    found, before, roots = set[Path](), set(sys.modules), [f.resolve() for f in folders]
    _opened.append(set())
    try:
        yield found
    finally:
        opened = list(map(Path, _opened.pop()))  # Through their links, which may be moved.
    paths = [
        path
        for path in opened
        for root in roots
        if path.is_relative_to(root)
        and not any(p.startswith(".") or p in _OURS for p in path.relative_to(root).parts)
    ]
    modules = (getattr(sys.modules[name], "__dict__", {}) for name in set(sys.modules) - before)
    paths += [Path(m["__file__"]) for m in modules if isinstance(m.get("__file__"), str)]
    found |= {path for path in paths if path.is_file() and is_users(path)}


@functools.cache
def _listen() -> None:
    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        reads = event == "ctypes.dlopen" or (event == "open" and not arguments[2] & os.O_WRONLY)
        if reads and _opened and isinstance(arguments[0], str | bytes | os.PathLike):
            _opened[-1].add(os.path.abspath(os.fsdecode(arguments[0])))  # noqa: PTH100

    sys.addaudithook(hook)
