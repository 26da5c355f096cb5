"""Reads what a page shows, and checks it for damage: a packet, certificates or a gate's outcome."""

import functools
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec

from verify import limits, operations, progress
from verify.bench.report import Report
from verify.checking.certificate import FORMAT, Certificate, read_certificate
from verify.errors import InputError, within
from verify.evidence.gate.record import Gate, Gated
from verify.evidence.packets.manifest import UNDECODABLE, Entry, Manifest
from verify.evidence.report.consistency import contradictions
from verify.replay.command import replay, require_listed
from verify.replay.files import MANIFEST, SCRIPT, UNFINISHED, Packet, open_packet
from verify.replay.log import MALFORMED, Log, Unreadable, in_words


class Item(NamedTuple):
    certificate: Certificate[Any] | None  # None if a gate could not run the case.
    log: Log
    timing: str | None = None  # A key of the source's timings.
    gated: Gated | None = None


class Source(NamedTuple):
    items: list[Item]
    files: Log  # Damage to the packet's files, rather than to one certificate.
    timings: dict[str, Report]
    kind: Literal["packet", "certificate", "folder", "gate"]
    is_replayed: bool = False
    manifest: Manifest | None = None
    seal: str = ""  # The manifest's own SHA-256.
    gate: Gate | None = None


def read(path: Path, with_replay: bool) -> Source:
    """Damage goes into the logs. What is none of those things is an InputError."""
    is_packet = any((path / name).exists() for name in (MANIFEST, SCRIPT, UNFINISHED))
    loose = [] if is_packet else sorted(path.glob("[!.]*.json"))
    if path.is_dir() and not loose:
        try:
            return _packet(path, with_replay)
        except Unreadable as error:
            raise InputError(str(error)) from None
    source = _folder(path, loose) if loose else _file(path)
    if with_replay:
        raise InputError(f"{path}: --replay needs a packet; a certificate alone has no witness")
    return source


def _folder(folder: Path, files: list[Path]) -> Source:
    with within(f"{folder} has no {MANIFEST}, so it is read as a folder of certificates"):
        items = [_alone(file, _content(file)) for file in files]
    return Source(items, Log(""), {}, "folder")


def _file(path: Path) -> Source:
    with _reading(path, "a certificate"):
        table = json.loads(content := _content(path))
    if isinstance(table, dict) and table.keys() == {"error"}:
        raise InputError(f"{path} holds only the error of a command: {table['error']}")
    if not (isinstance(table, dict) and {"red", "cases"} <= table.keys()):
        return Source([_alone(path, content)], Log(""), {}, "certificate")
    with _reading(path, "a gate's outcome"):
        return _gate(msgspec.convert(table, Gate))


def _content(path: Path) -> bytes:
    if not path.is_file():
        raise InputError(f"{path} {'is not a plain file' if path.exists() else 'does not exist'}")
    if path.name == MANIFEST:
        raise InputError(f"{path} is a packet's manifest; give its folder")
    limits.require(path.stat().st_size, limits.REPORTED_BYTES, f"bytes in {path}")
    return path.read_bytes()


@contextmanager
def _reading(path: Path, what: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Unreadable:
        raise InputError(f"{path} has a newer format than {FORMAT}; upgrade verify") from None
    except UNDECODABLE as error:
        raise InputError(f"{path} is not {what}: {in_words(error)}") from None


def _alone(path: Path, content: bytes) -> Item:
    with _reading(path, "a certificate"):
        certificate = read_certificate(Packet(None, {"it": content}).read("it"))
    return Item(certificate, _examined(certificate, Log("")))


def _gate(gate: Gate) -> Source:
    items, files = [], Log("")
    files.require(gate.cases, "it compared nothing")
    files.require(gate.red == any(c.red for c in gate.cases), "its colour is not that of its cases")
    for gated in gate.cases:
        log, certificate = Log(""), gated.certificate
        log.faults += gated.contradictions()
        if certificate and certificate.format > FORMAT:
            raise Unreadable
        items.append(
            Item(certificate, _examined(certificate, log) if certificate else log, None, gated)
        )
    return Source(items, files, {}, "gate", gate=gate)


def _examined(certificate: Certificate[Any], log: Log) -> Log:
    """Add to the log whatever the certificate says that contradicts itself."""
    operations.find(certificate.operation)  # An unknown one is bad input, and no damage.
    try:
        log.faults += contradictions(certificate)
    except MALFORMED as error:
        log.faults.append(f"it is malformed: {in_words(error)}")
    return log


def _packet(folder: Path, with_replay: bool) -> Source:
    if with_replay:
        track = functools.partial(progress.track, label="Replaying")
        packet, files, logs = replay(folder, track)
    else:
        files, logs = Log(""), []
        packet = open_packet(folder, files)
    source = Source([], files, {}, "packet", with_replay)
    if packet.manifest is None:
        return source
    try:
        manifest = msgspec.convert(packet.manifest, Manifest)
    except UNDECODABLE as error:
        files.faults.append(f"{MANIFEST} is not a packet's manifest: {error}")
        return source
    whole = [entry for entry in manifest.entries if set(entry.files()) <= packet.files.keys()]
    for entry, log in zip(whole, logs or [Log("") for _ in whole], strict=True):
        try:
            source.items.append(_item(packet, entry, log, source.timings))
        except InputError:
            raise
        except UNDECODABLE as error:
            files.faults.append(f"{entry.certificate} is malformed: {in_words(error)}")
    return source._replace(manifest=manifest, seal=str(packet.manifest.get("sha256")))


def _item(packet: Packet, entry: Entry, log: Log, timings: dict[str, Report]) -> Item:
    certificate = read_certificate(table := packet.read(entry.certificate))
    require_listed(msgspec.structs.asdict(entry), table, log)
    if entry.timing:
        if entry.timing not in timings:
            timings[entry.timing] = msgspec.convert(packet.read(entry.timing), Report)
        log.require(
            timings[entry.timing].inputs == certificate.inputs, "its benchmark had other inputs"
        )
    return Item(certificate, _examined(certificate, log), entry.timing)
