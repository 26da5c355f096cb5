"""Adds a benchmark to the certificates of a job."""

import json
from pathlib import Path

import msgspec
from msgspec.structs import replace

from verify.backends.base import Backend
from verify.bench.report import Report
from verify.checking import checks
from verify.checking.case import Case
from verify.checking.functions.address import Address
from verify.errors import VerifyError, WrongWhenTimedError
from verify.evidence.packets.folder import member_name
from verify.evidence.packets.jobs import Certified, Job, Outcomes
from verify.evidence.packets.packing import gzipped


def with_timings(
    job: Job, case: Case, backend: Backend, new: dict[str | None, Certified]
) -> Outcomes:
    """Time the kernels that passed in one benchmark, and return their outcomes with its report."""
    from verify.bench.engine import Options, measure

    controls = [name for name, kernel in case.operation.kernels.items() if kernel.is_control]
    names = {}  # From the job's name for a kernel to the certificate's.
    for key, made in new.items():
        certificate = json.loads(made.files[made.entry.certificate])
        if certificate["verdict"] == "pass" and certificate["kernel"] not in (None, *controls):
            names[key] = certificate["kernel"]
    if not names:
        return {}
    ours = [name for name in names.values() if ":" not in name]
    folder = case.folder if job.kernels == (None,) else Path()
    functions = [
        checks.caller_of(case, Address.parse(name, folder), job.settings.arrays, backend)
        for name in names.values()
        if name not in ours
    ]
    report = measure(case, backend, Options(ours, functions, probes=False, runs=2))
    content = gzipped(msgspec.json.encode(report))
    file = member_name("timings", job.case, "bench", content)
    outcomes: Outcomes = {}
    for key, name in names.items():
        entry, files = new[key]
        timed = Certified(replace(entry, timing=file), files | {file: content})
        outcomes[key] = _timing_error(report, name) or timed
    return outcomes


def _timing_error(report: Report, kernel: str) -> VerifyError | None:
    for found in report.inspections:
        if (found.kernel, found.verdict) == (kernel, "fail"):
            return WrongWhenTimedError(f"{kernel} fails its {found.name}: {found.reason}")
    for run in report.runs:
        tried = [candidate for candidate in run.candidates if candidate.kernel == kernel]
        if wrong := next((c for c in tried if c.verdict == "fail"), None):
            return WrongWhenTimedError(f"{kernel} fails in its benchmark: {wrong.reason}")
        if {candidate.verdict for candidate in tried} - {None} != {"pass"}:
            reason = next(candidate.reason for candidate in tried if candidate.reason)
            return VerifyError(f"{kernel} could not be timed: {reason}")
    return None
