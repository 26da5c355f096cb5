"""Provenance: the commit, the sources and the user's files that a packet was made from."""

import hashlib
import os
import subprocess
from pathlib import Path

from verify import __version__
from verify.evidence.packets.manifest import Origin
from verify.io.paths import path_without_home
from verify.resources import code_hash


def file_hash(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def origin(packet: Path) -> Origin:
    commit = _git("rev-parse", "HEAD")
    is_inside = packet.resolve().is_relative_to(_git("rev-parse", "--show-toplevel") or os.devnull)
    outside = [f":(exclude,literal){packet.resolve()}"] if is_inside else []
    changes = _git("status", "--porcelain", "--untracked-files=no", "--", ":/", *outside)
    modified = None if commit is None or changes is None else bool(changes)
    return Origin(commit, modified, __version__, code_hash())


def _git(*arguments: str) -> str | None:
    """Return Git's output, or None outside a repository or without Git."""
    try:
        command = ["git", "--no-optional-locks", *arguments]
        return os.fsdecode(subprocess.check_output(command, stderr=subprocess.DEVNULL)).strip()
    except (OSError, subprocess.CalledProcessError):
        return None


def recorded_path(path: Path) -> str:
    """The path as a packet records it, with its links unresolved.

    It starts at the working directory, or at `~` if it would spell out the home folder.
    """
    short = _relative(path)
    if os.path.realpath(short) != os.path.realpath(path):  # A `..` followed a link.
        short = _relative(os.path.realpath(path))
    name = Path(short).as_posix()
    return path_without_home(f"./{name}" if name.startswith("~") else name)


def _relative(path: Path | str) -> str:
    try:
        return os.path.relpath(path)
    except ValueError:  # On Windows, no relative path leads to another drive.
        return os.fspath(path)
