"""Runs a packet's cases again, and holds each against its baseline."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from msgspec import ValidationError, convert
from msgspec.structs import replace

from verify import catalogue
from verify.bench.report import Report
from verify.certificate import Certificate, read_certificate
from verify.errors import (
    CannotRunError,
    DamagedError,
    InputError,
    VerifyError,
    WrongWhenTimedError,
    first_status,
)
from verify.foreign.paths import located, path_without_home, shell_word, text_without_home
from verify.gate.causes import Run, Shortfall, compare
from verify.limits import AUDIT_BUDGET
from verify.packets.jobs import ALL_KERNELS, Job, Made, grouped, perform
from verify.packets.manifest import Entry, Manifest, Stored
from verify.packets.selection import matches, recorded_kernel, select
from verify.replay.files import Packet
from verify.replay.log import MALFORMED
from verify.workers import Executor

Backend = Literal["auto", "cpu", "cuda"]


class Overrides(NamedTuple):
    backend: Backend = "auto"  # That is, each baseline's own.
    kernel: str | None = None
    arrays: str | None = None
    placement: tuple[str, ...] = ()  # The flags that say where the cases run.


class Judged(NamedTuple):
    case: str
    kernel: str  # These two are the baseline's.
    backend: str
    red: list[Shortfall]
    allowed: list[Shortfall]
    certificate: Certificate[Any] | None

    @property
    def is_proved(self) -> bool:
        return self.certificate is not None and self.certificate.verdict == "pass"


class Gated(NamedTuple):
    cases: list[Judged]
    uncertified: list[str]
    accept: str | None  # The command that makes today's results the baseline.

    @property
    def status(self) -> int:
        return first_status(s.status for case in self.cases for s in case.red)


def gate(stored: Stored, red: set[str], overrides: Overrides, executor: Executor) -> Gated:
    if overrides.kernel == ALL_KERNELS:
        raise InputError("the gate's --kernel names one kernel to run in place of each baseline's")
    manifest = stored.manifest
    kernel = overrides.kernel and recorded_kernel(overrides.kernel)
    settings = replace(manifest.settings, arrays=overrides.arrays or manifest.settings.arrays)

    def task(entry: Entry) -> tuple[str, Backend, str | None]:
        on_gpu = "cuda" in (entry.backend, overrides.backend)
        return entry.case, "cuda" if on_gpu else "cpu", entry.kernel if kernel is None else kernel

    wanted: dict[tuple[str, Backend], list[str | None]] = {}
    for entry in manifest.entries:
        if not _obstacle(entry, overrides):
            wanted.setdefault(task(entry)[:2], []).append(task(entry)[2])
    jobs = [
        Job(case, group, backend, settings)
        for (case, backend), kernels in wanted.items()
        for group in grouped(kernels)
    ]
    results = {
        (outcome.case, jobs[index].backend, outcome.kernel): outcome.result
        for index, outcomes in perform(jobs, executor)
        for outcome in outcomes
    }

    if not any(isinstance(result, Made) for result in results.values()):
        red = red | {"missing"}  # A gate that ran nothing has shown nothing.
    cases = []
    for entry, old in zip(manifest.entries, stored.certificates, strict=True):
        result, new = results.get(task(entry)), None
        if obstacle := _obstacle(entry, overrides):
            found = [obstacle]
        elif isinstance(result, Made):
            today = _run(Packet(None, result.files), result.entry)
            new, found = (
                today.certificate,
                list(compare(_run(stored.packet, entry), today, kernel is not None)),
            )
        else:
            error = result or VerifyError("it was not run")
            no_device = isinstance(error, CannotRunError) and task(entry)[1] == "cuda"
            cause = "outside" if isinstance(error, WrongWhenTimedError) else "missing"
            found = [Shortfall(cause, str(error), error.exit_code, always_red=no_device)]
        found = [s._replace(detail=text_without_home(s.detail)) for s in found]
        reds = [s for s in found if s.always_red or (s.status and s.cause in red)]
        names = path_without_home(entry.case), text_without_home(old.kernel or "saved output")
        cases.append(Judged(*names, entry.backend, reds, [s for s in found if s not in reds], new))
    accept = _accepting(stored, overrides._replace(kernel=kernel))
    return Gated(cases, _uncertified(manifest), accept)


def _uncertified(manifest: Manifest) -> list[str]:
    """The case files that the packet's folders and globs now find besides its own."""
    known = {os.path.realpath(located(entry.case)) for entry in manifest.entries}
    found = []
    for pattern in manifest.cases:
        with contextlib.suppress(InputError):
            found += [name for name in matches(pattern) if name not in catalogue.bundled()]
    return [name for name in dict.fromkeys(found) if os.path.realpath(located(name)) not in known]


def _obstacle(entry: Entry, overrides: Overrides) -> Shortfall | None:
    if (entry.backend, overrides.backend) == ("cuda", "cpu"):
        return Shortfall("missing", "its baseline is a GPU's, and --backend is cpu", 4, True)
    if entry.case not in catalogue.bundled() and not os.path.lexists(located(entry.case)):
        where = "paths start at the working directory, so run the gate where the packet was made"
        return Shortfall("missing", f"there is no such case; {where}")
    return None


def _run(packet: Packet, entry: Entry) -> Run:
    try:
        certificate = read_certificate(packet.read(entry.certificate))
        each = zip(packet.read(entry.witness)["outputs"], certificate.outputs, strict=True)
        shares = [list(map(float, shown["error_shares"])) for shown, _ in each]
        timing = convert(packet.read(entry.timing), Report) if entry.timing else None
    except (*MALFORMED, ValidationError) as error:
        raise DamagedError(f"{entry.case}: {error!r}") from None
    return Run(certificate, shares, entry.repeatable, timing)


def _accepting(stored: Stored, overrides: Overrides) -> str | None:
    """None if none of the baseline's cases is left."""
    manifest, settings = stored.manifest, stored.manifest.settings
    patterns = list(_present(manifest))
    if manifest.cases and not patterns:
        return None
    kernels = manifest.kernels if overrides.kernel is None else [overrides.kernel]
    backends = {entry.backend for entry in manifest.entries}
    backend = (
        "cuda" if overrides.backend == "cuda" else "auto" if len(backends) > 1 else min(backends)
    )
    arrays = overrides.arrays or settings.arrays
    options = [
        *(f"--kernel={name}" for name in kernels),
        *[f"--arrays={arrays}"] * bool(arrays),
        *[f"--model={settings.model}"] * bool(settings.model),
        *["--timing"] * settings.timing,
        *["--no-probes"] * (not settings.probes),
        *[f"--budget={settings.budget}"] * (settings.budget != AUDIT_BUDGET),
        *overrides.placement,
    ]
    last = [f"--backend={backend}", f"--out={stored.folder}"]
    words = [shell_word(path_without_home(pattern)) for pattern in patterns]
    return " ".join(["verify certify", *words, *map(_option, [*options, *last])])


def _option(word: str) -> str:
    """A shell expands `~` only at the start of a word."""
    flag, _, value = word.partition("=")
    value = path_without_home(value)
    return f"{flag} {shell_word(value)}" if value.partition("/")[0] == "~" else shell_word(word)


def _present(manifest: Manifest) -> Iterator[str]:
    for pattern in manifest.cases:
        try:
            select([pattern])
        except InputError:
            if not os.path.lexists(located(pattern)):
                continue
        yield f"./{pattern}" if pattern.startswith("-") else pattern
