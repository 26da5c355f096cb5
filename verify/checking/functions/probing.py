"""Tries a function on exact and awkward inputs, and shrinks one that it fails."""

import hashlib
import shlex
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from verify import limits
from verify.backends.cpu import Cpu
from verify.checking import pipeline
from verify.checking.case import Case
from verify.checking.certificate import ProbeFailure, Probes, Verdict
from verify.checking.functions import export
from verify.checking.functions.calling import Caller
from verify.checking.judge.criteria import Accept
from verify.checking.protocol.plan import NoProbes
from verify.checking.results import Results
from verify.errors import CannotRunError, InputError, KernelError
from verify.io import mirror
from verify.io.paths import path_without_home, shell_word, text_without_home
from verify.progress import silenced, track
from verify.resources import PROBES_FOLDER

_SHRINKING_CALLS = 120


class Attempt(NamedTuple):
    name: str
    case: Case
    results: Results
    verdict: Verdict


def attempts(case: Case, caller: Caller) -> Iterable[Attempt]:
    """Raises NoProbes if there can be none."""
    if case.accept:
        raise NoProbes("[accept] claims no arithmetic, and its limits are for this input alone")
    result = case.result or case.problem.outputs[0].format
    for probe in track(case.plan().probes(caller.named, result), "Probing"):
        accept = Accept.read(probe.accept) if probe.accept else None
        yield _try(probe.name, case.about(probe.problem, accept), caller)


def probe(case: Case, caller: Caller, backend: str) -> Probes:
    names: dict[Verdict, list[str]] = {"pass": [], "suspect": [], "undecided": []}
    failure = None
    try:
        for attempt in attempts(case, caller):
            if attempt.verdict == "fail":
                failure = _saved(_shrunk(attempt, caller), caller, backend)
                break
            names[attempt.verdict].append(attempt.name)
    except NoProbes as reason:
        return Probes(skipped=str(reason))
    return Probes(names["pass"], names["suspect"], names["undecided"], failure=failure)


def _try(name: str, case: Case, caller: Caller) -> Attempt:
    shape = " by ".join(map(str, case.problem.outputs[0].matrix))
    occasion = f"on the probe '{name}' (a {shape} input; --no-probes skips probes)"
    with silenced():
        results = caller.run(case.plan(), occasion)
        return Attempt(name, case, results, pipeline.verdict(case, Cpu(), results))


def _shrunk(attempt: Attempt, caller: Caller) -> Attempt:
    """Take the first smaller problem that fails in the same way, again and again."""
    calls, shrinking = 0, True
    while shrinking:
        shrinking = False
        for problem in attempt.case.plan().smaller(caller.named):
            if (calls := calls + 1) > _SHRINKING_CALLS:
                return attempt
            try:
                smaller = _try(
                    attempt.name, attempt.case.about(problem, attempt.case.accept), caller
                )
            except KernelError:
                continue
            if smaller.verdict == "fail" and bool(smaller.results.faults) == bool(
                attempt.results.faults
            ):
                attempt, shrinking = smaller, True
                break
    return attempt


def _saved(attempt: Attempt, caller: Caller, backend: str) -> ProbeFailure:
    with silenced():
        proof = pipeline.certify(attempt.case, Cpu(), attempt.results, budget=limits.AUDIT_BUDGET)
    causes = [
        cause for output in proof.outputs if output.diagnosis for cause in output.diagnosis.causes
    ]
    found = (attempt.name, proof.reason, attempt.case.problem.describe(), causes)

    address, outputs = caller.address, attempt.results.outputs
    keys = {"kernel": address.absolute(), "arrays": caller.library.name} if address else {}
    identity = repr(
        (proof.inputs, keys, proof.plan, [o.sha256 for o in proof.outputs if not address])
    )
    folder = PROBES_FOLDER / hashlib.sha256(identity.encode("utf-8", "replace")).hexdigest()[:12]
    try:
        file = export.write(attempt.case, folder, keys, [] if address else outputs)
    except (InputError, CannotRunError, OSError) as error:
        unsaved = text_without_home(mirror.at_home(error))
        return ProbeFailure(*found, case=None, command=None, unsaved=unsaved)
    command = shlex.join(["verify", "case", str(file), "--no-probes", "--backend", backend])
    if address and address.file is None and address.folder.resolve() != Path.cwd():
        searched = path_without_home(mirror.at_home(address.folder.resolve()))
        command = f"PYTHONPATH={shell_word(searched)} {command}"
    return ProbeFailure(*found, case=str(file), command=command if address or outputs else None)
