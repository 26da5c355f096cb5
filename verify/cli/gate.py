"""`verify gate`."""

import contextlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from verify import progress
from verify.cli.reply import Reply, json_reply
from verify.errors import InputError, VerifyError, within
from verify.evidence.gate import reports
from verify.evidence.gate.causes import red_causes
from verify.evidence.gate.outcomes import GateResult
from verify.evidence.gate.reports import Writer
from verify.evidence.gate.rerun import Overrides, gate
from verify.evidence.packets.manifest import Stored
from verify.io.paths import located
from verify.runtime.placement import Placement

_UNFINISHED = VerifyError("the gate did not finish")
_HEAD_BYTES = 128  # Enough of a file to tell whether it is a report of the gate.


def withdraw_reports(arguments: Iterable[str]) -> None:
    """Turn each older report that the command line names red, or else delete it.

    This comes before the options are read, since any of them may be wrong. Other files stay.
    """
    for name in {name for word in arguments for name in (word, word.partition("=")[2])}:
        with contextlib.suppress(OSError, ValueError):
            if (path := Path(name)).is_file():
                with path.open("rb") as stream:
                    writer = reports.writer_of(stream.read(_HEAD_BYTES))
                if writer:
                    try:
                        path.write_text(writer(_UNFINISHED), encoding="utf-8")
                    except OSError:
                        path.unlink()


def answer(
    folder: Path,
    allow: Sequence[str],
    fail_on: Sequence[str],
    overrides: Overrides,
    placement: Placement,
    files: Mapping[Writer, Path],
    json: bool,
) -> Reply:
    """The reports are red from the start, so that a gate which stops leaves no older green one."""
    _check(folder, list(files.values()))
    try:
        stored = Stored(folder)
    except VerifyError as error:
        _write(files, error)
        raise
    sources = {located(name).resolve() for e in stored.manifest.entries for name in e.sources}
    if clash := next((path for path in files.values() if path.resolve() in sources), None):
        raise InputError(f"{clash}: a case rests on this file, which would be lost")
    plain = {writer: path for writer, path in files.items() if path.is_file() or not path.exists()}
    _write(plain, _UNFINISHED)

    red = red_causes(allow, fail_on)
    backends = {overrides.backend, *(entry.backend for entry in stored.manifest.entries)}
    executor = placement.executor("cuda" in backends, stored.manifest.settings.timing)
    try:
        with progress.shown():
            gated = gate(stored, red, overrides, executor)
    except VerifyError as error:
        _write(files, error)
        raise
    _write(files, gated)
    if json:
        return json_reply(reports.table(gated), gated.status)
    return Reply(reports.lines(gated), gated.status)


def _check(folder: Path, paths: list[Path]) -> None:
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError("--junit and --markdown name the same file")
    for path in paths:
        reports.require_outside(path, folder)


def _write(files: Mapping[Writer, Path], outcome: GateResult | VerifyError) -> None:
    try:
        for writer, path in files.items():
            with within(path):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(writer(outcome), encoding="utf-8")
    except VerifyError:
        withdraw_reports(map(str, files.values()))
        raise
