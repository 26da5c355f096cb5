"""A packet's manifest. docs/packets.md explains each field."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
from msgspec import Struct

from verify.checking.certificate import FORMAT, read_certificate
from verify.errors import DamagedError, InputError
from verify.replay.files import Packet, files_of, open_packet
from verify.replay.log import MALFORMED, Log, Unreadable

# What a table of the wrong shape raises, when it is used or read as a struct.
UNDECODABLE = (*MALFORMED, msgspec.ValidationError)


class Settings(Struct, frozen=True):
    """The options that the gate runs a case with again."""

    arrays: str | None
    probes: bool
    budget: int
    timing: bool
    model: str | None = None


class Entry(Struct, frozen=True):
    case: str  # A bundled id, a path from the working directory or from ~, or a check's name.
    kernel: str | None  # None for whatever the case itself names.
    backend: str
    repeatable: bool | None
    certificate: str
    witness: str
    sources: dict[str, str]  # The SHA-256 of the case's files, and of a function's modules.
    context: str | None  # A hash of the options, machine and code. None if it is never reused.
    timing: str | None = None  # Entries of one case may share it.
    test: str | None = None  # The id of the test that made the check, if one did.

    def files(self) -> list[str]:
        return files_of(msgspec.structs.asdict(self))


class Origin(Struct, frozen=True):
    commit: str | None  # Of the working directory's repository.
    modified: bool | None  # Whether tracked files outside the packet differ from it.
    verify: str
    verify_sha256: str


class Manifest(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    provenance: Origin
    cases: list[str]  # These three as `verify certify` was given them.
    kernels: list[str]
    backend: str
    settings: Settings
    entries: list[Entry]
    files: dict[str, str]
    earlier_script: str | None = None

    @property
    def is_of_tests(self) -> bool:
        return any(entry.test for entry in self.entries)


@contextmanager
def _reading(folder: Path) -> Iterator[None]:
    try:
        yield
    except Unreadable as error:
        raise InputError(str(error)) from None
    except UNDECODABLE as error:
        raise DamagedError(f"{folder}: {error}") from None


def opened(folder: Path, packet: Packet | None = None) -> tuple[Packet, Manifest]:
    """Its files have the manifest's hashes. None of them is decoded yet."""
    log = Log("")
    with _reading(folder):
        packet = packet or open_packet(folder, log)
        if log.faults:
            raise DamagedError(f"{folder}: {'; '.join(log.faults[:3])}")
        return packet, msgspec.convert(packet.manifest, Manifest)


class Stored:
    """A packet with its certificates and witnesses."""

    def __init__(self, folder: Path, packet: Packet | None = None) -> None:
        self.folder = folder
        self.packet, self.manifest = opened(folder, packet)
        with _reading(folder):
            self.certificates = [
                read_certificate(self.packet.read(entry.certificate))
                for entry in self.manifest.entries
            ]
            self.witnesses = [self.packet.read(entry.witness) for entry in self.manifest.entries]
