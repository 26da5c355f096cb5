"""The manifest, and the files that it lists."""

import gzip
import hashlib
import io
import json
import re
import zlib
from pathlib import Path
from typing import NamedTuple, NoReturn

from verify.replay.format1 import upgraded
from verify.replay.log import MALFORMED, Json, Log, Unreadable, in_words

NEWEST_FORMAT = 2
MANIFEST, SCRIPT, UNFINISHED = "manifest.json", "replay.py", ".verify-unfinished"
FOLDERS = ("certificates", "witnesses", "timings")
MEMBER = re.compile(r"(certificates|witnesses|timings)/[A-Za-z0-9_.-]+\.[0-9a-f]{16}\.json(\.gz)?")
_MOST_BYTES = 1 << 27  # Of a file, packed or not.


class Packet(NamedTuple):
    manifest: Json  # None if it cannot be read.
    files: dict[str, bytes]  # Those that have the hash that the manifest gives.

    def read(self, name: str) -> Json:
        """In today's format."""
        content = self.files[name]
        if name.endswith(".gz"):
            try:
                content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(_MOST_BYTES)
            except (EOFError, OSError, zlib.error) as error:
                raise ValueError(f"{name}: {error}") from None
        found = _decoded(content, name)
        return upgraded(found) if found["format"] == 1 else found


def _decoded(content: bytes, name: str) -> Json:
    def refuse(word: str) -> NoReturn:
        raise ValueError(f"{name} holds {word}")

    found = json.loads(content, parse_constant=refuse)
    if type(found["format"]) is not int or found["format"] < 1:
        refuse(f"the format {found['format']!r}")
    if found["format"] > NEWEST_FORMAT:
        raise Unreadable(
            f"{name} has format {found['format']}, which is newer than the format "
            f"{NEWEST_FORMAT} that this version reads; upgrade verify"
        )
    return found


def content_hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def sealed(body: Json) -> bytes:
    """A manifest's bytes. Its last field is the hash of its others, so no byte of it is free."""
    seal = content_hash(json.dumps(body, indent=2).encode())
    return (json.dumps(body | {"sha256": seal}, indent=2) + "\n").encode()


def open_packet(folder: Path, log: Log) -> Packet:
    """Each file is read once, so what is rechecked is what was hashed."""
    if not folder.is_dir():
        raise Unreadable(f"{folder} is not a folder")
    unfinished = (folder / UNFINISHED).exists()
    if not (unfinished or any((folder / n).exists() for n in (MANIFEST, SCRIPT, "witnesses"))):
        makers = "`verify certify` and `pytest --verify-certify` make one"
        raise Unreadable(f"{folder} is not a packet: it has no {MANIFEST}; {makers}")
    if unfinished and not (folder / MANIFEST).exists():
        log.faults.append("it is unfinished; the command that began it will finish it")
    elif (content := _content(folder, MANIFEST, log)) is not None:
        try:
            manifest = _decoded(content, MANIFEST)
            due = sealed({key: value for key, value in manifest.items() if key != "sha256"})
            log.require(content == due, _changed(MANIFEST, content, content_hash(due)))
            packet = Packet(manifest, _listed(folder, manifest, log))
        except MALFORMED as error:
            log.faults.append(f"{MANIFEST} is not a packet's manifest: {in_words(error)}")
        else:
            _strays(folder, manifest, unfinished, log)
            return packet
    return Packet(None, {})


def files_of(entry: Json) -> list[str]:
    return [entry["certificate"], entry["witness"], *filter(None, [entry["timing"]])]


def _listed(folder: Path, manifest: Json, log: Log) -> dict[str, bytes]:
    names = [name for entry in manifest["entries"] for name in files_of(entry)]
    log.require(names, "it holds no certificate")
    log.require(manifest["provenance"]["verify_sha256"], "it does not say what made it")
    log.require({SCRIPT, *names} == set(manifest["files"]), "its entries and its files differ")
    files = {}
    for name, due in manifest["files"].items():
        if name != SCRIPT and not MEMBER.fullmatch(name):
            log.faults.append(f"{name!r} is no name for a file of a packet")
        elif (content := _content(folder, name, log)) is not None:
            # For an instant, a packet that replaces another still has the other's script.
            earlier = manifest["earlier_script"] if name == SCRIPT else None
            if content_hash(content) in (due, earlier):
                files[name] = content
            else:
                log.faults.append(_changed(name, content, due))
    return files


def _content(folder: Path, name: str, log: Log) -> bytes | None:
    path = folder / name
    if not path.is_file():
        log.faults.append(f"{name} is missing")
    elif path.resolve() != folder.resolve() / name:
        log.faults.append(f"{name} is reached through a link")
    elif path.stat().st_size > _MOST_BYTES:
        log.faults.append(f"{name} is larger than any file of a packet")
    else:
        return path.read_bytes()
    return None


def _changed(name: str, content: bytes, due: str) -> str:
    if content_hash(content.replace(b"\r\n", b"\n")) == due:
        return f"{name} has had its line ends converted; in Git, mark the packet's files -text"
    return f"{name} has changed: its SHA-256 is not the manifest's"


def members(folder: Path) -> list[str]:
    """The files that look like a packet's own, listed or not."""
    names = (path.relative_to(folder).as_posix() for path in folder.glob("*/*"))
    return sorted(filter(MEMBER.fullmatch, names))


def _strays(folder: Path, manifest: Json, unfinished: bool, log: Log) -> None:
    if unfinished:
        log.leave("the work of a later, unfinished run, which is no part of it")
        return
    for name in members(folder):
        log.require(name in manifest["files"], f"{name} is not in the manifest")
