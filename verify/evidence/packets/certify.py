"""`verify certify`: runs what a packet still lacks, and finishes it if nothing then does."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from verify.checking.certificate import Certificate, read_certificate
from verify.errors import CannotRunError, InputError, VerifyError
from verify.evidence.packets import selection
from verify.evidence.packets.folder import Draft, drafting
from verify.evidence.packets.jobs import Job, Made, Outcome, grouped, perform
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
    backend: Literal["auto", "cpu", "cuda"],
    settings: Settings,
    folder: Path,
    executor: Executor,
) -> list[Row]:
    """The packet is written unless a row holds an error."""
    names, kernels = selection.select(patterns), list(map(selection.recorded_kernel, kernels))
    provenance = origin(folder)
    try:
        with drafting(folder) as draft:
            earlier = list(draft.leftovers())
            jobs = [
                Job(name, group, backend, settings, provenance.commit, own)
                for name in names
                for own in [tuple(pair for pair in earlier if pair[0].case == name)]
                for group in grouped(kernels or [None])
            ]
            outcomes = _gathered(jobs, draft, executor)
            rows = [_row(outcome, draft) for outcome in outcomes]
            entries = [o.result.entry for o in outcomes if isinstance(o.result, Made)]
            if len(entries) == len(outcomes):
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
        kind = InputError if isinstance(error, PermissionError | NotADirectoryError) else None
        message = f"{folder}: cannot write the packet: {error.strerror or error}"
        raise (kind or CannotRunError)(message) from None
    return rows


def _gathered(jobs: Sequence[Job], draft: Draft, executor: Executor) -> list[Outcome]:
    """In the jobs' order. Each is safe on disk as soon as it ends."""
    found = {}
    for index, outcomes in perform(jobs, executor):
        found[index] = outcomes
        for _, _, result in outcomes:
            if isinstance(result, Made) and result.files:
                draft.keep(*result)
    return [outcome for index in sorted(found) for outcome in found[index]]


def _row(outcome: Outcome, draft: Draft) -> Row:
    case, kernel, result = outcome
    if not isinstance(result, Made):
        return Row(case, kernel, result)
    name = result.entry.certificate
    certificate = read_certificate(json.loads(draft.content(name) or b""))
    return Row(case, certificate.kernel, certificate, name, kept=not result.files)
