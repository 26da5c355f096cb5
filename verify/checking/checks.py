"""One whole check, for the command line and for Python: of our kernel, a function, or outputs."""

import dataclasses
import hashlib
import importlib
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
from msgspec.structs import replace

from verify import limits
from verify.backends import Choice, open_backend, require_ieee
from verify.backends.base import Backend
from verify.backends.cpu import Cpu
from verify.backends.libraries import LIBRARIES
from verify.checking import pipeline
from verify.checking.cache import NO_CACHE, Cache
from verify.checking.case import Case, Kernel
from verify.checking.certificate import Certificate, FunctionRecord, Output, Probes
from verify.checking.functions import probing
from verify.checking.functions.address import Address, Function
from verify.checking.functions.calling import Caller
from verify.checking.protocol.plan import OwnCalls
from verify.checking.results import Results, WrongResult, read_results, run_kernel
from verify.errors import InputError, unknown
from verify.io import mirror
from verify.io.paths import path_without_home, text_without_home
from verify.io.sources import Sources
from verify.numerics.arrays import Indices, beside
from verify.progress import working
from verify.resources import own_source

# On the second limit, for fresh inputs. Each draw of them is another chance of a false alarm.
_MARGIN = 2
_CONSTANT = (
    "the result is the same on fresh inputs, and is right both times, so the problem cannot tell "
    "it from a constant; choose inputs and weights on which the output varies"
)


class Options(NamedTuple):
    backend: Choice = "auto"
    arrays: str | None = None
    probes: bool = True
    rows: Indices | None = None
    budget: int = limits.AUDIT_BUDGET
    cache: Cache = NO_CACHE
    observer: Callable[[Case], pipeline.Observer] | None = None
    twice: bool = False  # Whether our kernels run twice, as a function always does.
    audit: bool = True  # Whether to make the evidence that the verdict does not need.


class Checked(NamedTuple):
    certificate: Certificate[Any]
    results: Results
    observer: pipeline.Observer | None  # The one that saw these results.
    repeatable: bool | None = None
    sources: Sequence[Path] = ()  # Of the kernel.

    def amended(self, **fields: Any) -> "Checked":
        return self._replace(certificate=replace(self.certificate, **fields))


def check_outputs(case: Case, outputs: Sequence[object], folder: Path, options: Options) -> Checked:
    """Arrays, or files whose names start at the folder."""
    sources = Sources(folder)
    results = read_results(case.problem, outputs, sources, case.result)
    faults = [text_without_home(mirror.at_home(fault)) for fault in results.faults]
    found = _judge(case, open_backend(options.backend), results._replace(faults=faults), options)
    notes = [*found.certificate.notes, *map(text_without_home, sources.notes)]
    files = [path_without_home(mirror.at_home(file)) for file in sources.files]
    return found.amended(notes=notes, output_files=files)


def check_tree(case: Case, own: OwnCalls, tree: object, options: Options) -> Checked:
    """Results in memory, for an operation that reads its own."""
    try:
        results = Results(own.read(tree), [], is_external=True)
    except WrongResult as wrong:
        results = Results([], [f"the kernel {wrong}"], is_external=True)
    return _judge(case, open_backend(options.backend), results, options)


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


def _judge(case: Case, backend: Backend, results: Results, options: Options) -> Checked:
    case = case.on(backend.device)
    observer = options.observer(case) if options.observer else None
    how = (options.rows, options.budget, options.cache, observer, options.audit)
    found = Checked(pipeline.certify(case, backend, results, *how), results, observer)
    notes = list(map(text_without_home, found.certificate.notes))
    name = case.name if case.name == case.operation.name else path_without_home(case.name)
    return found.amended(case=name, notes=notes)


def _judge_runs(
    case: Case, backend: Backend, first: Results, second: Results, options: Options
) -> Checked:
    """The first, unless it passes and the second is worse."""
    found, repeatable = _judge(case, backend, first, options), _same_bits(first, second)
    if found.certificate.verdict == "pass" and not repeatable:
        other = _judge(case, backend, second, options)
        if other.certificate.verdict != "pass":
            found = other.amended(reason=f"on its second run: {other.certificate.reason}")
        elif _worst_norm(other) > _worst_norm(found):
            found = other
    return found._replace(repeatable=repeatable if found.results.outputs else None)


def _worst_norm(found: Checked) -> float:
    return max(output.relative[0] for output in found.certificate.outputs)


def backend_for(case: Case, name: str, choice: Choice) -> Backend:
    """Of a built-in kernel."""
    backends = case.operation.kernels[name].backends
    if choice != "auto" and choice not in backends:
        raise InputError(f"the kernel {name!r} runs only with --backend {backends[0]}")
    return open_backend(cast(Choice, backends[0]) if len(backends) == 1 else choice)


def _check_ours(case: Case, name: str, options: Options) -> Checked:
    if options.arrays:
        raise InputError(f"--arrays is for a function of your own, and {name!r} is built in")
    kernel, backend = case.operation.kernels[name], backend_for(case, name, options.backend)
    results = run_kernel(case.kernel_plan(), name, backend)
    if options.twice:
        again = run_kernel(case.kernel_plan(), name, backend)
        found = _judge_runs(case, backend, results, again, options)
    else:
        found = _judge(case, backend, results, options)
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
    return _judge_runs(case, backend, results, again, options)


def _unless_remembered(
    found: Checked, fresh: Case, name: str, caller: Caller, backend: Backend, options: Options
) -> Checked:
    """The check on a fresh case takes the place of one that passed, if it does not pass too."""
    with working(f"Trying {name}"):
        results = caller.run(fresh.plan(), f"on {name}")
        if pipeline.verdict(fresh, backend, results) == "pass":
            is_constant = not fresh.accept and _same_bits(found.results, results)
            return _as_undecided(found) if is_constant else found
        other = _judge(fresh, backend, results, options)
    outputs = [output for output in other.certificate.outputs if output.verdict != "pass"]
    if not results.faults and all(map(_may_be_chance, outputs)):
        return found
    return other.amended(reason=f"on {name}: {other.certificate.reason}")


def _as_undecided(found: Checked) -> Checked:
    """As for any doubt of the judge's, the outputs have no expected error."""
    doubt = {"verdict": "undecided", "reason": _CONSTANT}
    outputs = (replace(output, **doubt) for output in found.certificate.outputs)
    return found.amended(
        **doubt, outputs=[replace(own, error_over_expected=None, margin=None) for own in outputs]
    )


def _may_be_chance(output: Output) -> bool:
    ratios = output.error_over_expected
    return output.verdict == "suspect" and ratios is not None and 1 < ratios.most <= _MARGIN


def _check_calls(
    case: Case, caller: Caller, backend: Backend, options: Options, is_own_run: bool
) -> Checked:
    found, library = _judge_calls(case, caller, backend, options), caller.library
    if not is_own_run and found.certificate.verdict == "pass":
        for name, problem in case.plan().fresh_problems(caller.function):
            fresh = case.about(problem, case.accept)
            found = _unless_remembered(found, fresh, name, caller, backend, options)
            if found.certificate.verdict != "pass":
                break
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


def _same_bits(these: Results, those: Results) -> bool:
    return these.faults == those.faults and all(
        a.shape == b.shape and (a.view(np.int64) == beside(b, a).view(np.int64)).all()
        for (a, _), (b, _) in zip(these.outputs, those.outputs, strict=True)
    )


def _version(library: str) -> dict[str, str]:
    return {library: str(importlib.import_module(library).__version__)}


def _signed(
    found: Checked, kernel: str, sources: Sequence[Path], read: Callable[[Path], bytes]
) -> Checked:
    code = b"".join(map(read, sources))
    source_hash = hashlib.sha256(code).hexdigest() if code else None
    provenance = replace(found.certificate.provenance, kernel_sha256=source_hash)
    return found.amended(kernel=kernel, provenance=provenance)._replace(sources=sources)
