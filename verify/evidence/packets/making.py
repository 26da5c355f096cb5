"""Runs a job in a worker process, and returns certificates with their witnesses."""

import functools
import sys
import time
from collections.abc import Iterable
from pathlib import Path

from verify import operations
from verify.backends import open_backend
from verify.backends.base import Backend
from verify.backends.cpu import Cpu
from verify.checking import checks, pipeline
from verify.checking.cache import DiskCache
from verify.checking.case import Case, find_kernel
from verify.checking.checked import Options
from verify.checking.functions.address import Address
from verify.checking.functions.modules import is_users
from verify.errors import CannotRunError, InputError, within
from verify.evidence.packets.jobs import ALL_KERNELS, Certified, Job, Outcomes
from verify.evidence.packets.manifest import Entry
from verify.evidence.packets.origin import file_hash, recorded_path
from verify.evidence.packets.packing import packed
from verify.evidence.packets.timing import with_timings
from verify.evidence.packets.witness import Witness
from verify.io import mirror
from verify.io.paths import located
from verify.operations import cases, catalogue
from verify.replay.files import content_hash
from verify.resources import cache_folder, code_hash
from verify.runtime.process import picklable


def make(job: Job) -> Outcomes:
    started = time.time_ns()
    try:
        backend = open_backend(job.backend)
    except CannotRunError as error:
        return dict.fromkeys(job.kernels, error)
    machine = (backend.name, backend.device, Cpu().device, pipeline.versions(backend))
    context = content_hash(ascii((job.commit, code_hash(), machine, job.settings)).encode())
    load = functools.cache(lambda: cases.load(job.case, job.settings.model, True))
    outcomes: Outcomes = {}
    modules = set(sys.modules)
    for name in _kernels(job, backend):
        if entry := _still_valid(job, name, context):
            outcomes[name] = Certified(entry, {})
            continue
        try:
            outcomes[name] = _make(job, load(), name, context, started, modules)
        except (InputError, CannotRunError) as error:
            outcomes[name] = picklable(error)
    new = {name: o for name, o in outcomes.items() if isinstance(o, Certified) and o.files}
    if job.settings.timing and new and not load().problem.reference:
        outcomes |= with_timings(job, load(), backend, new)
    return outcomes


def _kernels(job: Job, backend: Backend) -> Iterable[str | None]:
    if ALL_KERNELS not in job.kernels:
        return job.kernels
    name = catalogue.header(job.case).operation
    with within(job.case):
        operation = operations.find(name)
    offered = operation.kernels.items()
    ours = [name for name, k in offered if backend.name in k.backends and not k.is_control]
    return dict.fromkeys([*ours, *(name for name in job.kernels if name != ALL_KERNELS)])


def _still_valid(job: Job, kernel: str | None, context: str) -> Entry | None:
    """Find an earlier entry that was made in the same context, from the same files."""
    for entry in job.earlier:
        if (entry.kernel, entry.context) == (kernel, context):
            paths = {located(name): digest for name, digest in entry.sources.items()}
            if all(path.is_file() and file_hash(path) == due for path, due in paths.items()):
                return entry
    return None


def _reference_cache(case: Case) -> DiskCache:
    problem = (case.operation.name, case.problem.hashes(), case.settings())
    identity = (problem, code_hash(), Cpu().device, pipeline.versions(Cpu()))
    return DiskCache(cache_folder("references"), ascii(identity))


def _make(
    job: Job, case: Case, name: str | None, context: str, started: int, modules: set[str]
) -> Certified:
    """`modules` names those that had been imported before the case was loaded."""
    arrays, probes, budget = job.settings.arrays, job.settings.probes, job.settings.budget
    cache = _reference_cache(case)
    options = Options(job.backend, None, probes, None, budget, cache, Witness, twice=True)
    used = set(case.files)
    if job.case in catalogue.bundled():  # The hash of verify's sources covers their folder.
        used = {path for path in used if path.parent != case.folder}
    kernel = None if name is None else find_kernel(case.operation, name, Path())
    if kernel is None and case.outputs:
        checked = checks.check_outputs(case, case.outputs, case.folder, options)
    elif isinstance(kernel := kernel or case.default_kernel, Address):
        checked = checks.check_kernel(case, kernel, options._replace(arrays=arrays))
        used |= {*checked.sources}
    else:
        checked = checks.check_kernel(case, kernel, options)
    if ran_code := bool(case.problem.reference) or isinstance(kernel, Address):
        used |= {*_users_modules(set(sys.modules) - modules)}

    certificate, files = checked.certificate, packed(job.case, checked)
    present = [path for path in used if path.is_file()]
    sources = dict(sorted((recorded_path(path), file_hash(path)) for path in present))
    # A user's code can depend on anything, so it is always run again. So is a case with a file
    # that changed during the run, since the hash may not be of the content that was read.
    reusable = not ran_code and all(path.stat().st_mtime_ns < started for path in present)
    certificate_name, witness_name = files
    facts = (certificate.backend, checked.repeatable, certificate_name, witness_name, sources)
    return Certified(Entry(job.case, name, *facts, context if reusable else None), files)


def _users_modules(names: Iterable[str]) -> list[Path]:
    """The files of these imported modules, except libraries and a cluster worker's own files."""
    files = (getattr(sys.modules[name], "__dict__", {}).get("__file__") for name in names)
    paths = (Path(file) for file in files if isinstance(file, str))
    return [path for path in paths if is_users(path) and not mirror.is_outside(path)]
