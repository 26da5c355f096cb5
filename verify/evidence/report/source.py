"""Reads the packet or certificate that a page shows, and checks it for damage."""

import functools
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from verify import operations, progress
from verify.bench.report import Report
from verify.checking.certificate import FORMAT, Certificate, read_certificate
from verify.errors import InputError
from verify.evidence.packets.manifest import Entry, Manifest
from verify.evidence.report.consistency import contradictions
from verify.replay.command import replay, require_listed
from verify.replay.files import MANIFEST, Packet, open_packet
from verify.replay.log import MALFORMED, Log, Unreadable, in_words

_MOST_BYTES = 1 << 27


class Item(NamedTuple):
    certificate: Certificate[Any]
    log: Log
    timing: str | None = None  # A key of the source's timings.


class Source(NamedTuple):
    items: list[Item]
    files: Log  # Damage to the packet's files, rather than to one certificate.
    timings: dict[str, Report]
    is_packet: bool
    is_replayed: bool
    manifest: Manifest | None = None
    seal: str = ""  # The manifest's own SHA-256.


def read(path: Path, with_replay: bool) -> Source:
    """Damage goes into the logs. What is neither a packet nor a certificate is an InputError."""
    if path.is_dir():
        try:
            return _packet(path, with_replay)
        except Unreadable as error:
            raise InputError(str(error)) from None
    certificate = _certificate(path)
    if with_replay:
        raise InputError(f"{path}: --replay needs a packet; a certificate alone has no witness")
    return Source([Item(certificate, _examined(certificate, Log("")))], Log(""), {}, False, False)


def _certificate(path: Path) -> Certificate[Any]:
    if not path.is_file():
        raise InputError(f"{path} {'is not a plain file' if path.exists() else 'does not exist'}")
    if path.name == MANIFEST:
        raise InputError(f"{path} is a packet's manifest; give its folder")
    if path.stat().st_size > _MOST_BYTES:
        raise InputError(f"{path} is larger than any certificate")
    try:
        return read_certificate(Packet(None, {"it": path.read_bytes()}).read("it"))
    except Unreadable:
        raise InputError(f"{path} has a newer format than {FORMAT}; upgrade verify") from None
    except (*MALFORMED, msgspec.ValidationError) as error:
        raise InputError(f"{path} is not a certificate: {in_words(error)}") from None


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
    source = Source([], files, {}, True, with_replay)
    if packet.manifest is None:
        return source
    try:
        manifest = msgspec.convert(packet.manifest, Manifest)
    except (*MALFORMED, msgspec.ValidationError) as error:
        files.faults.append(f"{MANIFEST} is not a packet's manifest: {error}")
        return source
    whole = [entry for entry in manifest.entries if set(entry.files()) <= packet.files.keys()]
    for entry, log in zip(whole, logs or [Log("") for _ in whole], strict=True):
        try:
            source.items.append(_item(packet, entry, log, source.timings))
        except InputError:
            raise
        except (*MALFORMED, msgspec.ValidationError) as error:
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
