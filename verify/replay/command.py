"""A whole replay, and its report."""

import sys
from collections.abc import Callable, Collection, Iterable
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from verify.replay.files import Packet, files_of, open_packet
from verify.replay.log import MALFORMED, Json, Log, Unreadable, in_words
from verify.replay.processes import logs_of
from verify.replay.timings import recheck_timing
from verify.replay.verdicts import SEVERITY, recheck_certificate

_EXITS = {"pass": 0, "fail": 1, "suspect": 3, "undecided": 3}
_MOST_FAULTS = 8  # Shown for one certificate.
_MOST_NAMES = 4
_SHARED_BYTES = 1 << 20  # A larger packet takes seconds, which repays starting processes.


class Replay(NamedTuple):
    packet: Packet
    files: Log
    entries: list[Log]

    @property
    def is_damaged(self) -> bool:
        return any(log.faults for log in (self.files, *self.entries))

    @property
    def verdict(self) -> str:
        if self.is_damaged:
            return "fail"
        return min((log.verdict for log in self.entries), key=SEVERITY.index)

    def headline(self) -> str:
        if self.is_damaged:
            return "FAIL: the packet is damaged"
        state = "the packet is whole, and all that could be recomputed agrees"
        if self.verdict == "pass":
            return f"PASS: {state}"
        count = sum(log.verdict == self.verdict for log in self.entries)
        return f"{self.verdict.upper()}: {state}; but {count} of its entries are '{self.verdict}'"

    def details(self) -> list[str]:
        lines = [f"  {fault}" for fault in self.files.faults]
        width = max((len(log.name) for log in self.entries), default=0)
        for log in self.entries:
            state = "DIFFERS" if log.faults else log.verdict
            repeated = f"; repeated: {log.repeated}" if log.repeated else ""
            rows = f"{log.rows:,}" + (f", and {log.parts:,} in part" if log.parts else "")
            lines.append(f"{log.name:{width}}  {state:9}  rows recomputed: {rows}{repeated}")
            lines += [f"  {fault}" for fault in log.faults[:_MOST_FAULTS]]
        if count := sum(not (log.rows or log.parts or log.repeated) for log in self.entries):
            lines += ["", f"Entries with nothing of the truth recomputed: {count:,}"]
        left: dict[str, list[str]] = {}
        for log in (self.files, *self.entries):
            for what in log.left:
                left.setdefault(what, []).extend([] if log is self.files else [log.name])
        if left:
            lines += ["", "Not rechecked:"]
        for what, names in left.items():
            lines.append(f"- {what}")
            if 0 < len(names) < len(self.entries):
                more = f", and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
                lines.append(f"  in {', '.join(names[:_MOST_NAMES])}{more}")
        return lines


def replay(
    folder: Path,
    track: Callable[[Collection[Json]], Iterable[Json]] = iter,
) -> Replay:
    """`track` may show progress. Raises Unreadable."""
    files = Log(str(folder))
    packet, parts = open_packet(folder, files), []
    for entry in packet.manifest["entries"] if packet.manifest else []:
        if set(names := files_of(entry)) <= packet.files.keys():
            parts.append((entry, Packet(None, {name: packet.files[name] for name in names})))
    is_large = sum(map(len, packet.files.values())) > _SHARED_BYTES
    with closing(logs_of(_logged, parts, is_large)) as logs:
        return Replay(packet, files, [next(logs) for _ in track(parts)])


def _logged(part: tuple[Json, Packet]) -> Log:
    entry, packet = part
    log = Log(str(entry.get("case")))
    try:
        _entry(packet, entry, log)
    except MALFORMED as error:
        log.faults.append(f"it is malformed: {in_words(error)}")
    return log


def require_listed(entry: Json, certificate: Json, log: Log) -> None:
    log.require(
        (certificate["test"] or certificate["case"]) == entry["case"]
        and bool(certificate["test"]) == bool(entry.get("test"))
        and certificate["backend"] == entry["backend"]
        and entry["kernel"] in (None, certificate["kernel"]),
        "the certificate is of another case or kernel than the manifest says",
    )


def _entry(packet: Packet, entry: Json, log: Log) -> None:
    certificate, witness = packet.read(entry["certificate"]), packet.read(entry["witness"])
    log.name += f" ({certificate['kernel'] or 'saved output'} on {certificate['backend']})"
    log.verdict = certificate["verdict"]
    require_listed(entry, certificate, log)
    if function := certificate["function"]:
        log.require(entry["repeatable"] == function["repeatable"], "repeatable is stated two ways")
    recheck_certificate(certificate, witness, log)
    if entry["timing"]:
        recheck_timing(packet.read(entry["timing"]), certificate, log)


def run_script() -> int:
    """`python replay.py [DIR]`. DIR is the script's own folder unless it is given."""
    arguments = sys.argv[1:] or [str(Path(sys.argv[0]).parent)]
    try:
        if len(arguments) > 1 or arguments[0].startswith("-"):
            raise Unreadable("usage: python replay.py [DIR]")
        found = replay(Path(arguments[0]))
    except (Unreadable, OSError) as error:
        print(f"error: {_plain(str(error))}", file=sys.stderr)
        return 2
    with suppress(BrokenPipeError), sys.stdout:
        print(*map(_plain, (found.headline(), "", *found.details())), sep="\n")
    return _EXITS[found.verdict]


def _plain(line: str) -> str:
    """In ASCII, with escapes in place of whatever a terminal would obey."""
    return "".join(c if " " <= c <= "~" else ascii(c)[1:-1] for c in line)
