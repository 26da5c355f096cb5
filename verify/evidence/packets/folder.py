"""Writes a packet so that, wherever it stops, the folder holds the earlier one or the new one.

Files are named by their content, so no write changes one that a manifest lists. Work is gathered
in a hidden folder, and one rename of the manifest makes it the packet.
"""

import contextlib
import json
import os
import re
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

import filelock
import msgspec
from msgspec.structs import replace

from verify.checking.certificate import as_json
from verify.errors import CannotRunError, InputError, within
from verify.evidence.packets.jobs import Certified
from verify.evidence.packets.manifest import Entry, Manifest
from verify.evidence.packets.script import FIRST_LINE, script
from verify.replay.files import (
    FOLDERS,
    MANIFEST,
    MEMBER,
    SCRIPT,
    UNFINISHED,
    content_hash,
    members,
    open_packet,
    sealed,
)
from verify.replay.log import Log, Unreadable

_DIGITS = 16  # How much of a file's hash goes into its name.


def member_name(kind: str, case: str, kernel: str, content: bytes) -> str:
    """Name a file in `kind`, one of FOLDERS, with only characters that are safe in a path."""
    words = (
        re.sub(r"[^A-Za-z0-9_]+", "-", name)[-60:].strip("-") or "case"
        for name in (case.removesuffix(".toml"), kernel)
    )
    suffix = ".json" if kind == "certificates" else ".json.gz"
    return f"{kind}/{'.'.join(words)}.{content_hash(content)[:_DIGITS]}{suffix}"


class Draft:
    """The packet that is being made."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._work = folder, folder / UNFINISHED
        self.earlier = _earlier_manifest(folder)

    def earlier_entries(self) -> list[Entry]:
        """The entries of the earlier packet and of unfinished runs, if their files are intact."""
        found = list(self.earlier.entries) if self.earlier else []
        for record in sorted(self._work.glob("*.entry")):
            body, _, checksum = record.read_bytes().rpartition(b"\n")
            with contextlib.suppress(ValueError, msgspec.ValidationError):
                if checksum == content_hash(body).encode():
                    found.append(msgspec.convert(json.loads(body), Entry))
        return list(filter(self.holds, found))

    def holds(self, entry: Entry) -> bool:
        return all(map(self.content, entry.files()))

    def content(self, name: str) -> bytes | None:
        """Read a file from the packet or the work folder. None unless its name has its hash."""
        for path in (self._folder / name, self._staged(name)) if MEMBER.fullmatch(name) else ():
            if path.is_file() and not path.is_symlink():
                content = path.read_bytes()
                if f".{content_hash(content)[:_DIGITS]}.json" in name:
                    return content
        return None

    def keep(self, made: Certified) -> None:
        """Save an entry in the work folder, where a later run can find it."""
        entry, files = made
        for name, content in files.items():
            _write(self._staged(name), content)
        body = as_json(msgspec.structs.asdict(entry)).encode()
        name = content_hash(ascii((entry.case, entry.kernel)).encode())
        _write(self._work / f"{name}.entry", body + b"\n" + content_hash(body).encode())

    def finish(self, manifest: Manifest) -> None:
        """Publish the packet. All writes precede all renames, so a full disk harms nothing."""
        files, code = {}, script()
        for name in (n for entry in manifest.entries for n in entry.files()):
            if (content := self.content(name)) is None:
                raise OSError(f"{name} was changed while the packet was made")
            files[name] = content_hash(content)
        manifest = replace(manifest, files={SCRIPT: content_hash(code), **files})
        steps = [(SCRIPT, code), (MANIFEST, sealed(msgspec.to_builtins(manifest)))]
        older = self._folder / SCRIPT
        if self.earlier and older.is_file() and older.read_bytes() != code:
            # Two files cannot be renamed at once, so first install a manifest that accepts both
            # the old script and the new one.
            bridge = replace(manifest, earlier_script=content_hash(older.read_bytes()))
            steps.insert(0, (MANIFEST, sealed(msgspec.to_builtins(bridge))))
        for number, (_, content) in enumerate(steps):
            _write(self._work / f"step-{number}", content)

        for name in files:
            (self._folder / name).parent.mkdir(exist_ok=True)
            staged = self._staged(name)
            if staged.exists() and staged.read_bytes() == self.content(name):
                staged.replace(self._folder / name)
        for parent in {(self._folder / name).parent for name in files}:
            _sync(parent)
        for number, (name, _) in enumerate(steps):
            (self._work / f"step-{number}").replace(self._folder / name)
            _sync(self._folder)
        for name in members(self._folder):
            if name not in files:
                (self._folder / name).unlink()
        shutil.rmtree(self._work, ignore_errors=True)

    def abandon(self) -> None:
        """Leave nothing behind, for a run that made nothing and whose work no other resumes."""
        shutil.rmtree(self._work, ignore_errors=True)
        with contextlib.suppress(OSError):  # It is not empty.
            self._folder.rmdir()

    def _staged(self, name: str) -> Path:
        return self._work / name.replace("/", "-")


@contextlib.contextmanager
def writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        is_bad_path = isinstance(error, PermissionError | NotADirectoryError)
        kind = InputError if is_bad_path else CannotRunError
        raise kind(f"{folder}: cannot write the packet: {error.strerror or error}") from None


@contextlib.contextmanager
def drafting(folder: Path, require: Callable[[Manifest], None]) -> Iterator[Draft]:
    """Lock the folder. Unless the draft is finished, its work stays there for a later run.

    `require` may refuse the packet that is there, before anything is written.
    """
    work = folder / UNFINISHED
    with within(folder):
        if earlier := _earlier_manifest(folder):
            require(earlier)
        if any((folder / name).is_symlink() for name in (UNFINISHED, *FOLDERS)):
            raise InputError("one of the packet's folders is a link; choose a new or empty folder")
        if folder.exists() and not folder.is_dir():
            raise InputError("it is not a folder")
    work.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(work / "lock").acquire(timeout=0)
    except filelock.Timeout:
        raise InputError(f"{folder}: another run is writing a packet there") from None
    with lock:
        yield Draft(folder)


def _earlier_manifest(folder: Path) -> Manifest | None:
    """Read the folder's manifest, if any. Refuse a folder where a user's file could be lost."""
    if not folder.is_dir() or all(path.name.startswith(".") for path in folder.iterdir()):
        return None
    advice, held = "choose a new or empty folder", folder / SCRIPT
    has_script = held.is_file() and held.read_bytes().startswith(FIRST_LINE.encode())
    if not os.path.lexists(folder / MANIFEST):
        if (folder / UNFINISHED).is_dir() and (has_script or not os.path.lexists(held)):
            return None
        raise InputError(f"it holds other files than a packet; {advice}")
    try:
        return msgspec.convert(open_packet(folder, Log("")).manifest, Manifest)
    except Unreadable as error:
        raise InputError(f"{error}, or {advice}") from None
    except msgspec.ValidationError:
        if has_script:  # A damaged packet, as after a merge.
            return None
        raise InputError(f"its {MANIFEST} is not a packet's; {advice}") from None


def _write(path: Path, content: bytes) -> None:
    draft = path.with_name("draft")
    draft.unlink(missing_ok=True)
    with draft.open("xb") as stream:
        stream.write(content)
        stream.flush()
        os.fsync(stream.fileno())
    draft.replace(path)


def _sync(folder: Path) -> None:
    """Flush the folder's renames, so that they reach the disk before any later one."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
