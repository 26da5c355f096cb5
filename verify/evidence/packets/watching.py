"""Notes what a user's function imports, and what it opens or looks for through Python."""

import contextlib
import functools
import importlib.util
import os
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from os import access  # Not the watched one.
from pathlib import Path
from typing import Any

from verify.checking.functions.modules import is_users
from verify.evidence.packets.reliance import (
    BUILT,
    FOLDER,
    WRITTEN,
    Reliance,
    Search,
    offered,
    state,
)
from verify.io import mirror
from verify.resources import PROBES_FOLDER, cache_folder

_DERIVED = ("__pycache__", PROBES_FOLDER.name)  # These folders are made from other files.
_LOOKS = ("stat", "lstat", "access")  # They have no audit event.
_SUPPORTS = (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks)
_running: "list[Watch]" = []


class Watch:
    def __init__(self, folders: Iterable[Path]) -> None:
        """Files count only under these folders. Modules count wherever they lie."""
        roots = [folder.resolve() for folder in folders]
        self._roots = {*roots, *(Path(mirror.at_home(root)) for root in roots)}
        self._was_there, self._opened = dict[str, bool](), set[str]()
        self._sought, self._before = dict[tuple[str, ...], set[str]](), set(sys.modules)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        self._sought.setdefault(tuple(map(str, sys.path)), set()).add(name)

    def note(self, path: object, is_read: bool = False) -> None:
        """Paths are kept through their links, which may be moved."""
        if not isinstance(path, str | bytes | os.PathLike) or "\0" in (name := os.fsdecode(path)):
            return
        name = os.path.abspath(name)  # noqa: PTH100
        with contextlib.suppress(ValueError):
            name = importlib.util.source_from_cache(name) if name.endswith(".pyc") else name
        if name not in self._was_there:
            self._was_there[name] = access(name, os.F_OK)
        if is_read:
            self._opened.add(name)

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        _listen()
        with contextlib.ExitStack() as undo:
            for listed in (_running, sys.meta_path):
                listed.insert(0, self)
                undo.callback(listed.remove, self)
            for name in _LOOKS:
                undo.callback(setattr, os, name, real := getattr(os, name))
                setattr(os, name, _watched(real))
            yield

    def sources(self) -> set[Path]:
        """For the manifest. Hidden folders are left out, since caches lie there."""
        paths = {*self._within(self._opened, hidden=False), *self._imported()}
        return {path for path in paths if path.is_file() and not mirror.is_stray(path)}

    def reliance(self, started: int) -> Reliance:
        """What was changed since `started`, in nanoseconds, may not be what was read."""
        searches, paths = [], {*self._within(self._was_there), *self._imported()}
        for entries, names in self._sought.items():
            folders = [str(Path(entry).resolve()) for entry in entries if is_users(Path(entry))]
            found = {name: offered(name, folders) for name in names}
            paths |= {Path(file) for files in found.values() for file in files}
            modules = {name: list(map(mirror.at_home, files)) for name, files in found.items()}
            searches.append(Search(list(map(mirror.at_home, folders)), modules))
        kept = [path for path in sorted(paths) if not self._is_workers_cache(path)]
        states = {mirror.at_home(path): self._state(path, started) for path in kept}
        return Reliance(states, searches, mirror.is_entered())

    def _is_workers_cache(self, path: Path) -> bool:
        """Triton keeps the modules that it generates in a hidden folder, and PyTorch in /tmp."""
        is_hidden = any(part.startswith(".") for part in path.parts)
        is_scratch = path.is_relative_to(tempfile.gettempdir()) and not any(
            map(path.is_relative_to, self._roots)
        )
        return mirror.is_stray(path) and (is_hidden or is_scratch)

    def _state(self, path: Path, started: int) -> str | None:
        if mirror.is_stray(path):  # It may be the user's own, on a shared disk.
            return state(path)
        if (found := state(path)) and not self._was_there.get(str(path), True):
            return BUILT
        is_new = found not in (None, FOLDER) and path.stat().st_mtime_ns >= started
        return WRITTEN if is_new else found

    def _within(self, names: Iterable[str], hidden: bool = True) -> Iterator[Path]:
        """Installed libraries are left out."""
        for path in map(Path, names):
            for root in filter(path.is_relative_to, self._roots):
                parts = path.relative_to(root).parts
                if not any(p in _DERIVED or (p.startswith(".") and not hidden) for p in parts):
                    if is_users(path) and not path.is_relative_to(cache_folder("")):
                        yield path
                    break

    def _imported(self) -> Iterator[Path]:
        for name in set(sys.modules) - self._before:
            file = getattr(sys.modules[name], "__dict__", {}).get("__file__")
            if isinstance(file, str) and is_users(Path(file)):
                yield Path(file).absolute()


@functools.cache
def _watched(real: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(real)
    def look(path: Any, *arguments: Any, **options: Any) -> Any:
        if _running and options.get("dir_fd") is None:
            _running[0].note(path)
        return real(path, *arguments, **options)

    for functions in _SUPPORTS:  # shutil asks these what a function can do.
        if real in functions:
            functions.add(look)
    return look


@functools.cache
def _listen() -> None:
    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        reads = event == "ctypes.dlopen" or (event == "open" and not arguments[2] & os.O_WRONLY)
        if reads and _running:
            _running[0].note(arguments[0], is_read=True)

    sys.addaudithook(hook)
