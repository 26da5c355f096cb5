"""One whole check, for the command line and for Python: of our kernel, a function, or outputs."""

import hashlib
import importlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
from msgspec.structs import replace

from verify import limits, pipeline
from verify.arrays import Indices, beside
from verify.backends import Choice, open_backend, require_ieee
from verify.backends.base import Backend
from verify.backends.cpu import Cpu
from verify.backends.libraries import LIBRARIES
from verify.cases import Case, Kernel
from verify.certificate import Certificate, FunctionRecord, Probes
from verify.errors import InputError, unknown
from verify.foreign import probing
from verify.foreign.calling import Caller
from verify.foreign.naming import Address, Function
from verify.progress import working
from verify.readers.sources import Sources
from verify.results import Results, read_results, run_kernel


class Options(NamedTuple):
    backend: Choice = "auto"
    arrays: str | None = None
    probes: bool = True
    rows: Indices | None = None
    budget: int = limits.AUDIT_BUDGET


class Checked(NamedTuple):
    certificate: Certificate[Any]
    results: Results


def check_outputs(case: Case, outputs: Sequence[object], folder: Path, options: Options) -> Checked:
    """Arrays, or files whose names start at the folder."""
    sources = Sources(folder)
    results = read_results(case.problem, outputs, sources)
    found = _certify(case, open_backend(options.backend), results, options)
    notes = [*found.notes, *sources.notes]
    return Checked(replace(found, notes=notes, output_files=list(map(str, sources.files))), results)


def check_kernel(case: Case, kernel: Kernel | Function, options: Options) -> Checked:
    if isinstance(kernel, str):
        return _check_ours(case, kernel, options)
    return _check_function(case, kernel, options)


def _certify(case: Case, backend: Backend, results: Results, options: Options) -> Certificate[Any]:
    return pipeline.certify(case, backend, results, options.rows, options.budget)


def _check_ours(case: Case, name: str, options: Options) -> Checked:
    kernel, choice = case.operation.KERNELS[name], options.backend
    if options.arrays:
        raise InputError(f"--arrays is for a function of your own, and {name!r} is built in")
    if choice != "auto" and choice not in kernel.backends:
        raise InputError(f"the kernel {name!r} runs only with --backend {kernel.backends[0]}")
    backend = open_backend(
        cast(Choice, kernel.backends[0]) if len(kernel.backends) == 1 else choice
    )
    results = run_kernel(case.problem, case.plan(), name, backend)
    return Checked(
        _signed(_certify(case, backend, results, options), name, kernel.sources(backend)), results
    )


def _check_function(case: Case, kernel: Address | Function, options: Options) -> Checked:
    arrays = options.arrays or case.arrays
    if arrays is not None and arrays not in LIBRARIES:
        raise unknown("library of arrays", arrays, LIBRARIES)
    backend = open_backend(
        "cuda" if (arrays, options.backend) == ("cupy", "auto") else options.backend
    )
    library = LIBRARIES[arrays or {"cpu": "numpy", "cuda": "cupy"}[backend.name]](backend)
    caller = Caller(kernel, library, case.plan().calls()[0].keys())
    with working(f"Running {caller.name}"):
        results = caller.run(case.problem, case.plan())
        again = (
            results
            if results.faults
            else caller.run(case.problem, case.plan(), "on its second run")
        )
    require_ieee(Cpu())

    found = _certify(case, backend, results, options)
    repeatable = _same_bits(results, again)
    if found.verdict == "pass" and not repeatable:
        second = _certify(case, backend, again, options)
        if second.verdict != "pass":
            found, results = replace(second, reason=f"on its second run: {second.reason}"), again

    if not options.probes or found.verdict == "fail":
        probes = Probes([], [], "the case itself failed" if options.probes else "turned off", None)
    else:
        probes = probing.probe(case, caller, results.outputs[0].kind, backend.name)
    if failure := probes.failure:
        found = replace(
            found, verdict="fail", reason=f"the probe '{failure.name}' fails: {failure.reason}"
        )
    used = found.provenance.versions | _version(library.name)
    found = replace(
        found,
        function=FunctionRecord(library.name, None if not results.outputs else repeatable, probes),
        provenance=replace(found.provenance, versions=used),
    )
    return Checked(_signed(found, caller.name, [caller.source] if caller.source else []), results)


def _same_bits(these: Results, those: Results) -> bool:
    return these.faults == those.faults and all(
        (a.view(np.int64) == beside(b, a).view(np.int64)).all()
        for (a, _), (b, _) in zip(these.outputs, those.outputs, strict=True)
    )


def _version(library: str) -> dict[str, str]:
    return {library: str(importlib.import_module(library).__version__)}


def _signed(found: Certificate[Any], kernel: str, sources: Iterable[Path]) -> Certificate[Any]:
    code = b"".join(path.read_bytes() for path in sources)
    source_hash = hashlib.sha256(code).hexdigest() if code else None
    return replace(
        found, kernel=kernel, provenance=replace(found.provenance, kernel_sha256=source_hash)
    )
