"""From ids, globs, files and folders to cases, named as a packet records them."""

import fnmatch
import glob
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from verify.checking.functions.address import Address
from verify.errors import InputError, within
from verify.evidence.packets.origin import recorded_path
from verify.io.paths import located
from verify.operations import catalogue
from verify.resources import PROBES_FOLDER

_NOT_CASES = ("pyproject.toml", "ruff.toml", PROBES_FOLDER.name)


def recorded(given: str) -> str:
    """Keep an id or a glob of ids as it is, and start a path at the working directory."""
    if given in catalogue.bundled() or (not os.path.lexists(given) and "/" not in given):
        return given
    return _recorded_file(located(given))


def _recorded_file(path: Path) -> str:
    """Put `./` before a name that could be mistaken for an id or an option."""
    name = recorded_path(path)
    is_plain = ("/" in name or path.suffix or path.is_dir()) and name[0] != "-"
    return name if is_plain and name not in catalogue.bundled() else f"./{name}"


def recorded_kernel(name: str) -> str:
    if ":" not in name and not name.endswith(".py"):
        return name
    address = Address.parse(name, Path())
    return f"{recorded_path(address.file)}:{address.attribute}" if address.file else name


def recorded_model(name: str | None) -> str | None:
    """Name a cost model. It is read first, so that a bad one is refused before any work."""
    if name is None:
        return None
    from verify.operations import models

    models.read_table(path := models.locate(name))
    if models.is_shipped(path):
        return path.stem
    return f"./{found}" if (found := recorded_path(path)) == path.stem else found


def select(patterns: Sequence[str]) -> list[str]:
    """With no patterns, every bundled case. A file that is no case is refused before any work."""
    found: dict[tuple[str, str], str] = {}
    for pattern in patterns or catalogue.bundled():
        if not (names := list(matches(pattern))):
            raise InputError(f"{pattern}: it matches no bundled id and no case file (*.toml)")
        for name in names:
            catalogue.header(name)
            found.setdefault(identity(name), name)
    return list(found.values())


def is_optional(case: str, patterns: Sequence[str]) -> bool:
    """Whether it needs PyTorch, and was chosen only as one of all the bundled cases."""
    return not patterns and catalogue.runs_reference(case)


def identity(case: str) -> tuple[str, str]:
    """The real file and folder: one file under two names may find different data beside each."""
    path = catalogue.bundled().get(case) or located(case)
    return os.path.realpath(path), os.path.realpath(path.parent)


def matches(pattern: str) -> Iterator[str]:
    if not pattern or "\0" in pattern:
        raise InputError(f"{pattern!r} is not the name of a case")
    if pattern in catalogue.bundled():
        yield pattern
    elif (path := located(pattern)).is_dir():
        yield from _in_folder(path)
    elif os.path.lexists(path) or not glob.has_magic(pattern):
        catalogue.locate(pattern)
        yield recorded(pattern)
    else:
        yield from fnmatch.filter(catalogue.bundled(), pattern)
        if pattern.startswith("~/"):
            pattern = glob.escape(str(located("~"))) + pattern[1:]
        for name in sorted(glob.glob(pattern, recursive=True)):  # noqa: PTH207 (it may be absolute)
            yield from _found(Path(name))


def _in_folder(folder: Path) -> Iterator[str]:
    with within(folder):
        paths = sorted(folder.iterdir())
    for path in paths:
        if not (path.is_symlink() and path.is_dir()):
            yield from _found(path)


def _found(path: Path) -> Iterator[str]:
    if path.name.startswith(".") or path.name in _NOT_CASES or (path / "pyvenv.cfg").exists():
        return
    if path.is_dir():
        yield from _in_folder(path)
    elif path.suffix.lower() == ".toml":
        yield _recorded_file(path)
