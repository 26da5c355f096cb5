"""One whole check, for the command line and for Python: of our kernel, a function, or outputs."""

import dataclasses
import hashlib
import importlib
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import cast

from msgspec.structs import replace

from verify.backends import open_backend, require_ieee
from verify.backends.base import Backend
from verify.backends.cpu import Cpu
from verify.backends.libraries import LIBRARIES
from verify.checking.case import Case, Kernel
from verify.checking.certificate import FunctionRecord, Probes
from verify.checking.checked import Checked, Options, judged, judged_twice
from verify.checking.functions import probing
from verify.checking.functions.address import Address, Function
from verify.checking.functions.calling import Caller
from verify.checking.functions.fresh import on_fresh_problems
from verify.checking.protocol.plan import OwnCalls
from verify.checking.results import Results, WrongResult, read_results, run_kernel
from verify.choices import BackendChoice
from verify.errors import InputError, unknown
from verify.io import mirror
from verify.io.paths import path_without_home, text_without_home
from verify.io.sources import Sources
from verify.progress import working
from verify.resources import own_source


def check_outputs(case: Case, outputs: Sequence[object], folder: Path, options: Options) -> Checked:
    """Arrays, or files whose names start at the folder."""
    sources = Sources(folder)
    results = read_results(case.problem, outputs, sources, case.result)
    faults = [text_without_home(mirror.at_home(fault)) for fault in results.faults]
    found = judged(case, open_backend(options.backend), results._replace(faults=faults), options)
    notes = [*found.certificate.notes, *map(text_without_home, sources.notes)]
    files = [path_without_home(mirror.at_home(file)) for file in sources.files]
    return found.amended(notes=notes, output_files=files)


def check_tree(case: Case, own: OwnCalls, tree: object, options: Options) -> Checked:
    """Results in memory, for an operation that reads its own."""
    try:
        results = Results(own.read(tree), [], is_external=True)
    except WrongResult as wrong:
        results = Results([], [f"the kernel {wrong}"], is_external=True)
    return judged(case, open_backend(options.backend), results, options)


def as_handed(case: Case) -> Case:
    problem = case.problem.as_handed()
    return (
        case if problem is case.problem else dataclasses.replace(case, problem=problem, placed=None)
    )


def check_kernel(case: Case, kernel: Kernel | Function, options: Options) -> Checked:
    case = as_handed(case)
    if not isinstance(kernel, str):
        return _check_function(case, kernel, options)
    if reference := case.problem.reference:  # Its one built-in kernel is its own run.
        found = _check_function(case, reference.function, options._replace(probes=False), kernel)
        return found.amended(function=None)
    return _check_ours(case, kernel, options)


def backend_for(case: Case, name: str, choice: BackendChoice) -> Backend:
    """Of a built-in kernel."""
    backends = case.operation.kernels[name].backends
    if choice != "auto" and choice not in backends:
        raise InputError(f"the kernel {name!r} runs only with --backend {backends[0]}")
    return open_backend(cast(BackendChoice, backends[0]) if len(backends) == 1 else choice)


def _check_ours(case: Case, name: str, options: Options) -> Checked:
    if options.arrays:
        raise InputError(f"--arrays is for a function of your own, and {name!r} is built in")
    kernel, backend = case.operation.kernels[name], backend_for(case, name, options.backend)
    results = run_kernel(case.kernel_plan(), name, backend)
    if options.twice:
        again = run_kernel(case.kernel_plan(), name, backend)
        found = judged_twice(case, backend, results, again, options)
    else:
        found = judged(case, backend, results, options)
    return _signed(found, name, kernel.sources(backend), own_source)


def caller_of(
    case: Case, kernel: Address | Function, arrays: str | None, backend: Backend
) -> Caller:
    """This imports the user's code."""
    name = arrays or case.arrays or {"cpu": "numpy", "cuda": "cupy"}[backend.name]
    if own := case.plan().own_calls():
        if (arrays or case.arrays or own.name) != own.name:
            raise InputError(f"arrays: a kernel gets the reference's own, which are {own.name}")
        name = own.name
    if name not in LIBRARIES:
        raise unknown("library of arrays", name, LIBRARIES)
    return Caller(kernel, LIBRARIES[name](backend), case)


def _check_function(
    case: Case, kernel: Address | Function, options: Options, name: str | None = None
) -> Checked:
    needs_gpu = (options.arrays or case.arrays, options.backend) == ("cupy", "auto")
    backend = open_backend("cuda" if needs_gpu else options.backend)
    with closing(caller_of(case, kernel, options.arrays, backend)) as caller:
        caller.name = name or caller.name
        return _check_calls(case, caller, backend, options, is_own_run=name is not None)


def _judge_calls(case: Case, caller: Caller, backend: Backend, options: Options) -> Checked:
    with working(f"Running {caller.name}"):
        results = caller.run(case.plan())
        again = results if results.faults else caller.run(case.plan(), "on its second run")
    require_ieee(Cpu())
    return judged_twice(case, backend, results, again, options)


def _check_calls(
    case: Case, caller: Caller, backend: Backend, options: Options, is_own_run: bool
) -> Checked:
    found, library = _judge_calls(case, caller, backend, options), caller.library
    if not is_own_run and found.certificate.verdict == "pass":
        found = on_fresh_problems(found, case, caller, backend, options)
    if not options.probes or found.certificate.verdict == "fail":
        probes = Probes(skipped="the case itself failed" if options.probes else "turned off")
    else:
        probes = probing.probe(case, caller, backend, found.certificate.verdict == "suspect")
    if failure := probes.failure:
        found = found.amended(verdict=failure.verdict, reason=probing.reason_of(failure))
    provenance = found.certificate.provenance
    found = found.amended(
        notes=[*found.certificate.notes, *caller.layout_notes(case.problem)],
        function=FunctionRecord(library.name, found.repeatable, probes),
        provenance=replace(provenance, versions=provenance.versions | _version(library.name)),
    )
    return _signed(found, caller.name, [caller.source] if caller.source else [], Path.read_bytes)


def _version(library: str) -> dict[str, str]:
    return {library: str(importlib.import_module(library).__version__)}


def _signed(
    found: Checked, kernel: str, sources: Sequence[Path], read: Callable[[Path], bytes]
) -> Checked:
    code = b"".join(map(read, sources))
    source_hash = hashlib.sha256(code).hexdigest() if code else None
    provenance = replace(found.certificate.provenance, kernel_sha256=source_hash)
    return found.amended(kernel=kernel, provenance=provenance)._replace(sources=sources)
