"""`verify certify`: makes the certificates that a packet lacks, and then writes the packet."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from verify.checking.certificate import Certificate, read_certificate
from verify.choices import BackendChoice
from verify.errors import InputError, MissingLibraryError, VerifyError
from verify.evidence.packets import selection
from verify.evidence.packets.dispatch import perform
from verify.evidence.packets.folder import Draft, drafting, writing
from verify.evidence.packets.jobs import Certified, Job, grouped
from verify.evidence.packets.manifest import Manifest, Settings
from verify.evidence.packets.origin import origin
from verify.runtime import Executor


class Row(NamedTuple):
    case: str
    result: Certificate[Any] | VerifyError
    file: str | None = None
    kept: bool = False  # From an earlier run.


def certify(
    patterns: Sequence[str],
    kernels: Sequence[str],
    backend: BackendChoice,
    settings: Settings,
    folder: Path,
    executor: Executor,
) -> tuple[list[Row], dict[str, str]]:
    """The packet is written unless a row holds an error.

    With no patterns, a case is left out if its library cannot run. Those come second, with why.
    """
    names, kernels = selection.select(patterns), list(map(selection.recorded_kernel, kernels))
    provenance = origin(folder)
    with writing(folder), drafting(folder, _require_cases) as draft:
        earlier = draft.earlier_entries()
        jobs = [
            Job(name, group, backend, settings, provenance.commit, own)
            for name in names
            for own in [tuple(entry for entry in earlier if entry.case == name)]
            for group in grouped(kernels or [None])
        ]
        done = perform(jobs, executor, draft.keep)
        results = [(job.case, made) for job, outcomes in done for made in outcomes.values()]
        left_out = {
            case: str(made)
            for case, made in results
            if isinstance(made, MissingLibraryError) and selection.is_optional(case, patterns)
        }
        results = [(case, made) for case, made in results if case not in left_out]
        rows = [_row(case, made, draft) for case, made in results]
        entries = [made.entry for _, made in results if isinstance(made, Certified)]
        if len(entries) == len(rows):
            manifest = Manifest(
                provenance=provenance,
                cases=list(map(selection.recorded, patterns)),
                kernels=list(kernels),
                backend=backend,
                settings=settings,
                entries=entries,
                files={},
            )
            draft.finish(manifest)
    return rows, left_out


def _require_cases(earlier: Manifest) -> None:
    if earlier.is_of_tests:
        raise InputError("its checks are tests, and would be lost; choose another folder")


def _row(case: str, result: Certified | VerifyError, draft: Draft) -> Row:
    if not isinstance(result, Certified):
        return Row(case, result)
    name = result.entry.certificate
    certificate = read_certificate(json.loads(draft.content(name) or b""))
    return Row(case, certificate, name, kept=not result.files)
