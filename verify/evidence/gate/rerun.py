"""Runs a packet's cases again, and compares each with its baseline."""

import glob
import os
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from verify.choices import BackendChoice
from verify.errors import (
    CannotRunError,
    InputError,
    MissingLibraryError,
    VerifyError,
    WrongWhenTimedError,
)
from verify.evidence.gate.causes import NEW, Regression, compare, unless_passed
from verify.evidence.gate.freedom import freedom_of
from verify.evidence.gate.outcomes import GatedCase, GateResult, gated_case, read_run
from verify.evidence.packets.dispatch import perform
from verify.evidence.packets.jobs import ALL_KERNELS, Certified, Job, grouped
from verify.evidence.packets.manifest import Entry, Manifest, Stored
from verify.evidence.packets.selection import (
    identity,
    is_optional,
    matches,
    recorded_kernel,
    select,
)
from verify.io.paths import located, path_without_home, shell_word
from verify.limits import AUDIT_BUDGET
from verify.operations import catalogue
from verify.replay.files import Packet
from verify.runtime import Executor


class Overrides(NamedTuple):
    backend: BackendChoice = "auto"  # auto takes each baseline's own.
    kernel: str | None = None
    arrays: str | None = None
    placement: tuple[str, ...] = ()  # The flags that say where the cases run.


def gate(stored: Stored, red: set[str], overrides: Overrides, executor: Executor) -> GateResult:
    if overrides.kernel == ALL_KERNELS:
        raise InputError("the gate's --kernel names one kernel to run in place of each baseline's")
    manifest = stored.manifest
    if manifest.is_of_tests:
        command = "pytest " + shell_word(f"--verify-gate={path_without_home(str(stored.folder))}")
        raise InputError(f"{stored.folder}: its checks are tests, so its gate is: {command}")
    kernel = overrides.kernel and recorded_kernel(overrides.kernel)
    settings = replace(manifest.settings, arrays=overrides.arrays or manifest.settings.arrays)

    def key(entry: Entry) -> tuple[str, BackendChoice, str | None]:
        """The case, backend and kernel that run in this entry's place."""
        on_gpu = "cuda" in (entry.backend, overrides.backend)
        return entry.case, "cuda" if on_gpu else "cpu", entry.kernel if kernel is None else kernel

    wanted: dict[tuple[str, BackendChoice], list[str | None]] = {}
    for case, backend, name in (key(e) for e in manifest.entries if not _obstacle(e, overrides)):
        wanted.setdefault((case, backend), []).append(name)
    uncertified = _uncertified(manifest)
    usual = _backend(manifest, overrides) if overrides.backend == "auto" else overrides.backend
    for case in uncertified:
        wanted[case, usual] = [*(manifest.kernels if kernel is None else [kernel])] or [None]
    jobs = [
        Job(case, group, backend, settings)
        for (case, backend), kernels in wanted.items()
        for group in grouped(kernels)
    ]
    results = {
        (job.case, job.backend, name): result
        for job, outcomes in perform(jobs, executor)
        for name, result in outcomes.items()
    }

    if not any(isinstance(results.get(key(entry)), Certified) for entry in manifest.entries):
        red = red | {"missing"}  # A gate that compared nothing has shown nothing.
    cases = []
    for entry, old in zip(manifest.entries, stored.certificates, strict=True):
        result, new = results.get(key(entry)), None
        if obstacle := _obstacle(entry, overrides):
            found = [obstacle]
        elif isinstance(result, Certified):
            today = read_run(Packet(None, result.files), result.entry)
            baseline, new = read_run(stored.packet, entry), today.certificate
            freedom = freedom_of(Job(entry.case, (), key(entry)[1], settings), executor)
            found = list(compare(baseline, today, freedom, is_overridden=kernel is not None))
        else:
            found = [_not_run(result or VerifyError("it was not run"), key(entry)[1])]
        names = entry.case, old.kernel, entry.backend
        cases.append(gated_case(*names, found, new, red, old))
    for (case, _, _), made in results.items():  # As `certify` would, leave out what cannot run.
        is_absent = case in uncertified and isinstance(made, MissingLibraryError)
        if is_absent and is_optional(case, manifest.cases):
            uncertified.remove(case)
    cases += [_new_case(*ran, made, red) for ran, made in results.items() if ran[0] in uncertified]
    accept = _accept_command(stored, overrides._replace(kernel=kernel))
    return GateResult(cases, uncertified, accept)


def _not_run(error: VerifyError, backend: BackendChoice) -> Regression:
    no_device = isinstance(error, CannotRunError) and backend == "cuda"
    cause = "outside" if isinstance(error, WrongWhenTimedError) else "missing"
    return Regression(cause, str(error), error.exit_code, always_red=no_device)


def _new_case(
    case: str,
    backend: BackendChoice,
    kernel: str | None,
    result: Certified | VerifyError,
    red: set[str],
) -> GatedCase:
    """A case with no baseline has only its verdict."""
    if isinstance(result, VerifyError):
        found = [_not_run(result, backend), NEW]
        return gated_case(case, kernel or "its own kernel", backend, found, None, red)
    made = read_run(Packet(None, result.files), result.entry).certificate
    found = [*unless_passed(made), NEW]
    return gated_case(case, made.kernel, made.backend, found, made, red)


def _uncertified(manifest: Manifest) -> list[str]:
    """The cases that the packet's folders and globs now find besides its own."""
    found: dict[tuple[str, str], str] = {}
    for pattern in manifest.cases or catalogue.bundled():
        try:
            for name in matches(pattern):
                found.setdefault(identity(name), name)
        except InputError:
            # The cases of a folder that is gone are missing. One that cannot be read may hide any.
            if glob.has_magic(pattern) or os.path.lexists(located(pattern)):
                raise
    known = {identity(entry.case) for entry in manifest.entries}
    return [name for key, name in found.items() if key not in known]


def _backend(manifest: Manifest, overrides: Overrides) -> BackendChoice:
    """The backend for a new case, and for the command that makes a new baseline."""
    on_gpu = ["cuda" in (entry.backend, overrides.backend) for entry in manifest.entries]
    return "cuda" if all(on_gpu) else "auto" if any(on_gpu) else "cpu"


def _obstacle(entry: Entry, overrides: Overrides) -> Regression | None:
    """Why an entry cannot be run again here, if it cannot."""
    if (entry.backend, overrides.backend) == ("cuda", "cpu"):
        return Regression("missing", "its baseline is a GPU's, and --backend is cpu", 4, True)
    if entry.case not in catalogue.bundled() and not os.path.lexists(located(entry.case)):
        where = "paths start at the working directory, so run the gate where the packet was made"
        return Regression("missing", f"there is no such case; {where}")
    return None


def _accept_command(stored: Stored, overrides: Overrides) -> str | None:
    """The `verify certify` that makes a new baseline, or None if all the cases are gone."""
    manifest, settings = stored.manifest, stored.manifest.settings
    patterns = list(_remaining_patterns(manifest))
    if manifest.cases and not patterns:
        return None
    kernels = manifest.kernels if overrides.kernel is None else [overrides.kernel]
    arrays = overrides.arrays or settings.arrays
    optional = {
        f"--arrays={arrays}": arrays,
        f"--model={settings.model}": settings.model,
        "--timing": settings.timing,
        "--no-probes": not settings.probes,
        f"--budget={settings.budget}": settings.budget != AUDIT_BUDGET,
    }
    options = [f"--kernel={name}" for name in kernels]
    options += [*(option for option, applies in optional.items() if applies), *overrides.placement]
    last = [f"--backend={_backend(manifest, overrides)}", f"--out={stored.folder}"]
    words = [shell_word(path_without_home(pattern)) for pattern in patterns]
    return " ".join(["verify certify", *words, *map(_option, [*options, *last])])


def _option(word: str) -> str:
    """A shell expands `~` only at the start of a word."""
    flag, _, value = word.partition("=")
    value = path_without_home(value)
    return f"{flag} {shell_word(value)}" if value.partition("/")[0] == "~" else shell_word(word)


def _remaining_patterns(manifest: Manifest) -> Iterator[str]:
    """The packet's patterns of cases, without those whose files are gone."""
    for pattern in manifest.cases:
        try:
            select([pattern])
        except InputError:
            if not os.path.lexists(located(pattern)):
                continue
        yield f"./{pattern}" if pattern.startswith("-") else pattern
