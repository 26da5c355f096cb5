"""What a user's function found, and did not find, on the machine where it ran.

A certificate speaks of today's code at home only if the function would find the same there. That
is checked when a worker returns one, and before one from an unfinished run is kept.
"""

import contextlib
import functools
import importlib.util
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from typing import Any

from msgspec import Struct

from verify.foreign.modules import is_users
from verify.packets.origin import file_hash
from verify.resources import PROBES_FOLDER, cache_folder
from verify.workers import mirror

_OURS = ("__pycache__", PROBES_FOLDER.name)  # No kernel rests on what these folders hold.
_FORMS = [f"{way}{end}" for way in ("/__init__", "") for end in (*EXTENSION_SUFFIXES, ".py")]
_WRITTEN = "written meanwhile"
_opened: list[set[str]] = []


class Reliance(Struct, frozen=True):
    """Paths are as at home."""

    files: dict[str, str | None]  # Each one's hash; None if there was none.
    searched: list[str]  # The user's folders on the path of modules.
    modules: dict[str, list[str]]  # For each that was sought, what those folders offered.
    is_remote: bool

    def holds(self) -> bool:
        return all(_state(Path(name)) == due for name, due in self.files.items()) and all(
            _offered(name, self.searched) == due for name, due in self.modules.items()
        )

    def unsent(self) -> Iterator[str]:
        """The user's files that a worker lacked, or had another copy of."""
        if not self.is_remote:
            return
        for name, due in self.files.items():
            if due != _WRITTEN and _state(Path(name)) not in (due, None):
                yield name
        for name, found in self.modules.items():
            here = _offered(name, self.searched) or ([] if found else _elsewhere(name))
            yield from (file for file in here if file not in found)


class Watch:
    """Of imports, and of what Python opens or looks for under some folders."""

    def __init__(self, folders: Iterable[Path]) -> None:
        roots = [folder.resolve() for folder in folders]
        self._roots = {*roots, *(Path(mirror.at_home(root)) for root in roots)}
        self._opened, self._examined, self._sought = set[str](), set[str](), set[str]()
        self._before = set(sys.modules)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        self._sought.add(name)

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        @functools.wraps(real := os.stat)
        def stat(path: Any, **options: Any) -> os.stat_result:  # It has no audit event.
            _note(self._examined, path)
            return real(path, **options)

        _listen()
        _opened.append(self._opened)
        sys.meta_path.insert(0, self)
        os.stat = stat
        try:
            yield
        finally:
            os.stat = real
            sys.meta_path.remove(self)
            _opened.pop()

    def sources(self) -> set[Path]:
        """For the manifest. Hidden folders are left out, since caches lie there."""
        paths = {*self._within(self._opened, hidden=False), *self._imported()}
        return {path for path in paths if path.is_file() and not mirror.is_stray(path)}

    def reliance(self, started: int) -> Reliance:
        """What was changed since `started`, in nanoseconds, may not be what was read."""
        files = {}
        for path in sorted({*self._within(self._opened | self._examined), *self._imported()}):
            if mirror.is_stray(path) and any(part.startswith(".") for part in path.parts):
                continue  # A worker's caches are its own.
            is_new = (state := _state(path)) and path.stat().st_mtime_ns >= started
            files[mirror.at_home(path)] = _WRITTEN if is_new else state
        searched = [str(Path(entry).resolve()) for entry in sys.path if is_users(Path(entry))]
        modules = {n: list(map(mirror.at_home, _offered(n, searched))) for n in self._sought}
        return Reliance(files, list(map(mirror.at_home, searched)), modules, mirror.is_entered())

    def _within(self, names: Iterable[str], hidden: bool = True) -> Iterator[Path]:
        """Through their links, which may be moved. Installed libraries are left out."""
        for path in map(Path, names):
            for root in filter(path.is_relative_to, self._roots):
                parts = path.relative_to(root).parts
                if not any(p in _OURS or (p.startswith(".") and not hidden) for p in parts):
                    if is_users(path) and not path.is_relative_to(cache_folder("")):
                        yield path
                    break

    def _imported(self) -> Iterator[Path]:
        for name in set(sys.modules) - self._before:
            file = getattr(sys.modules[name], "__dict__", {}).get("__file__")
            if isinstance(file, str) and is_users(Path(file)):
                yield Path(file).absolute()


def _state(path: Path) -> str | None:
    with contextlib.suppress(OSError, ValueError):
        return file_hash(path) if path.is_file() else None
    return None


def _offered(module: str, folders: Sequence[str]) -> list[str]:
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


def _note(paths: set[str], path: object) -> None:
    if isinstance(path, str | bytes | os.PathLike) and "\0" not in (name := os.fsdecode(path)):
        paths.add(os.path.abspath(name))  # noqa: PTH100


@functools.cache
def _listen() -> None:
    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        reads = event == "ctypes.dlopen" or (event == "open" and not arguments[2] & os.O_WRONLY)
        if reads and _opened:
            _note(_opened[-1], arguments[0])

    sys.addaudithook(hook)
