"""`verify certify`: makes the certificates that a packet lacks, and then writes the packet."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from verify.checking.certificate import Certificate, read_certificate
from verify.errors import CannotRunError, InputError, VerifyError
from verify.evidence.packets import selection
from verify.evidence.packets.dispatch import perform
from verify.evidence.packets.folder import Draft, drafting
from verify.evidence.packets.jobs import BackendChoice, Certified, Job, Outcomes, grouped
from verify.evidence.packets.manifest import Manifest, Settings
from verify.evidence.packets.origin import origin
from verify.runtime import Executor


class Row(NamedTuple):
    case: str
    kernel: str | None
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
) -> list[Row]:
    """The packet is written unless a row holds an error."""
    names, kernels = selection.select(patterns), list(map(selection.recorded_kernel, kernels))
    provenance = origin(folder)
    try:
        with drafting(folder) as draft:
            earlier = draft.earlier_entries()
            jobs = [
                Job(name, group, backend, settings, provenance.commit, own)
                for name in names
                for own in [tuple(entry for entry in earlier if entry.case == name)]
                for group in grouped(kernels or [None])
            ]
            rows, entries = [], []
            for job, outcomes in zip(jobs, _run_and_save(jobs, draft, executor), strict=True):
                rows += [_row(job.case, kernel, made, draft) for kernel, made in outcomes.items()]
                entries += [made.entry for made in outcomes.values() if isinstance(made, Certified)]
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
    except OSError as error:
        is_bad_path = isinstance(error, PermissionError | NotADirectoryError)
        kind = InputError if is_bad_path else CannotRunError
        raise kind(f"{folder}: cannot write the packet: {error.strerror or error}") from None
    return rows


def _run_and_save(jobs: Sequence[Job], draft: Draft, executor: Executor) -> list[Outcomes]:
    """Save each certificate as soon as it is made, and return the outcomes in the jobs' order."""
    found = {}
    for index, outcomes in perform(jobs, executor):
        found[index] = outcomes
        for result in outcomes.values():
            if isinstance(result, Certified) and result.files:
                draft.keep(*result)
    return [found[index] for index in range(len(jobs))]


def _row(case: str, kernel: str | None, result: Certified | VerifyError, draft: Draft) -> Row:
    if not isinstance(result, Certified):
        return Row(case, kernel, result)
    name = result.entry.certificate
    certificate = read_certificate(json.loads(draft.content(name) or b""))
    return Row(case, certificate.kernel, certificate, name, kept=not result.files)
