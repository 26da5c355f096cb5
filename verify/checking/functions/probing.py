"""Tries a function on exact and awkward inputs, and shrinks one that it does not pass."""

import hashlib
import shlex
import weakref
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from verify import limits
from verify.backends.base import Backend
from verify.backends.cpu import Cpu
from verify.checking import pipeline
from verify.checking.case import Case
from verify.checking.certificate import ProbeFailure, Probes, Verdict
from verify.checking.functions import export
from verify.checking.functions.calling import Caller
from verify.checking.judge.criteria import Accept
from verify.checking.protocol.plan import DeviceLost, NoProbes, Plan, Probe
from verify.checking.protocol.problem import Problem, Result
from verify.checking.results import Results
from verify.errors import CannotRunError, InputError, KernelError
from verify.io import mirror
from verify.io.paths import path_without_home, shell_word, text_without_home
from verify.progress import silenced, working
from verify.resources import PROBES_FOLDER

_SHRINKING_CALLS = 120


class Attempt(NamedTuple):
    probe: Probe
    case: Case
    results: Results
    verdict: Verdict


class Prober:
    """Runs and judges one function on other problems, each once. It is a plan's `Candidate`."""

    def __init__(
        self,
        case: Case,
        named: Sequence[str],
        run: Callable[[Plan, str], Results],
        backend: Backend,
    ) -> None:
        self.named, self.result = named, case.result or case.problem.outputs[0].format
        # A reference's probes can be as large as its case. All others are small.
        self.backend = backend if case.plan().own_calls() else Cpu()
        self.notes, self._refused = list[str](), dict[str, None]()
        self._case, self._run = case, run
        self._results = weakref.WeakKeyDictionary[Problem, Results]()
        self._verdicts = weakref.WeakKeyDictionary[Problem, Verdict]()

    def attempts(self) -> Iterator[Attempt]:
        """Raises NoProbes if there can be none."""
        if self._case.accept:
            raise NoProbes("[accept] claims no arithmetic, and its limits are for this input alone")
        for probe in self._case.plan().probes_for(self):
            yield self.attempt(probe)
            self._refused.pop(probe.name, None)
        if self._refused:
            self.note(f"the kernel raised on {', '.join(map(repr, self._refused))}")

    def attempt(self, probe: Probe) -> Attempt:
        case = self._case.about(probe.problem, Accept.read(probe.accept) if probe.accept else None)
        if probe.problem in self._verdicts:
            return Attempt(probe, case, self._results[case.problem], self._verdicts[case.problem])
        results = self._called(probe.name, case)
        return Attempt(probe, case, results, self._judged(case, results))

    def run(self, name: str, problem: Problem) -> list[Result] | None:
        try:
            self._results[problem] = self._called(name, self._case.about(problem, None))
        except KernelError as error:
            if isinstance(error.__cause__, DeviceLost):
                raise
            self._refused[name] = None
            return None
        return self._results[problem].outputs

    def verdict(
        self, problem: Problem, margin: float, outputs: list[Result] | None = None
    ) -> Verdict:
        case = self._case.about(problem, None)
        if outputs is not None:
            return self._judged(case, Results(outputs, [], is_external=True), margin)
        self._verdicts[problem] = self._judged(case, self._results[problem], margin)
        return self._verdicts[problem]

    def note(self, text: str) -> None:
        self.notes.append(text)

    def _called(self, name: str, case: Case) -> Results:
        if case.plan().own_calls():
            given = f"{case.problem.describe()}; `fixed` declares what probes must keep"
        else:
            shape = " by ".join(map(str, case.problem.outputs[0].matrix))
            given = f"a {shape} input; --no-probes skips probes"
        with silenced():
            return self._run(case.plan(), f"on the probe '{name}' ({given})")

    def _judged(self, case: Case, results: Results, margin: float = 1) -> Verdict:
        with silenced():
            return pipeline.verdict(case, self.backend, results, margin)


def probe(case: Case, caller: Caller, backend: Backend, is_suspect: bool = False) -> Probes:
    """It saves the first that fails. Or else the first that is suspect, unless the case is."""
    prober = Prober(case, caller.named, caller.run, backend)
    names: dict[Verdict, list[str]] = {"pass": [], "suspect": [], "undecided": []}
    worst = None
    try:
        with working("Probing"):
            for attempt in prober.attempts():
                if attempt.verdict == "fail":
                    worst = attempt
                    break
                if attempt.verdict == "suspect" and not (worst or is_suspect):
                    worst = attempt
                names[attempt.verdict].append(attempt.probe.name)
    except NoProbes as reason:
        return Probes(skipped=str(reason), untried=prober.notes)
    failure = worst and _saved(_shrunk(worst, prober), caller, prober.backend, backend.name)
    # What the controls say of a kernel that is wrong anyway would only mislead.
    untried = [] if failure or is_suspect else prober.notes
    return Probes(
        names["pass"], names["suspect"], names["undecided"], failure=failure, untried=untried
    )


def reason_of(failure: ProbeFailure) -> str:
    fate = "fails" if failure.verdict == "fail" else "is suspect"
    return f"the probe '{failure.name}' {fate}: {failure.reason}"


def _shrunk(attempt: Attempt, prober: Prober) -> Attempt:
    """Take the first smaller problem that is wrong in the same way, again and again."""
    calls, shrinking = 0, True
    while shrinking:
        shrinking = False
        for problem in attempt.case.plan().smaller(prober.named):
            if (calls := calls + 1) > _SHRINKING_CALLS:
                return attempt
            try:
                smaller = prober.attempt(attempt.probe._replace(problem=problem))
            except KernelError:
                continue
            is_alike = bool(smaller.results.faults) == bool(attempt.results.faults)
            if smaller.verdict == attempt.verdict and is_alike:
                attempt, shrinking = smaller, True
                break
    return attempt


def _saved(attempt: Attempt, caller: Caller, judged_on: Backend, backend: str) -> ProbeFailure:
    probe, case, results, verdict = attempt
    budget = 1 if case.plan().own_calls() else limits.AUDIT_BUDGET
    with silenced():
        proof = pipeline.certify(case, judged_on, results, budget=budget)
    causes = [
        cause for output in proof.outputs if output.diagnosis for cause in output.diagnosis.causes
    ]
    reason = "; ".join(filter(None, (proof.reason, probe.advice)))
    found = (probe.name, reason, case.problem.describe(), list(dict.fromkeys(causes)))

    address = caller.address
    keys = {"kernel": address.absolute(), "arrays": caller.library.name} if address else {}
    identity = repr(
        (proof.inputs, keys, proof.plan, [o.sha256 for o in proof.outputs if not address])
    )
    if case.plan().own_calls():  # Its hashes leave out the strides and the declared arithmetic.
        identity += repr((probe.name, proof.settings))
    folder = PROBES_FOLDER / hashlib.sha256(identity.encode("utf-8", "replace")).hexdigest()[:12]
    try:
        file, command = _written(attempt, caller, folder, keys, backend)
    except (InputError, CannotRunError, OSError) as error:
        return ProbeFailure(*found, None, None, text_without_home(mirror.at_home(error)), verdict)
    return ProbeFailure(*found, str(file), command, verdict=verdict)


def _written(
    attempt: Attempt, caller: Caller, folder: Path, keys: dict[str, str], backend: str
) -> tuple[Path, str | None]:
    """The file, and what replays it."""
    plan, address, outputs = attempt.case.plan(), caller.address, attempt.results.outputs
    if saved := plan.save(folder, can_name_kernel=address is not None):
        return saved
    file = export.write(attempt.case, folder, keys, [] if address else outputs)
    command = shlex.join(["verify", "case", str(file), "--no-probes", "--backend", backend])
    reference = attempt.case.problem.reference
    start = attempt.case.folder if reference and not reference.file else Path()
    start = address.folder if address and address.file is None else start
    if start.resolve() != Path.cwd():  # Where the search for a module starts.
        searched = path_without_home(mirror.at_home(start.resolve()))
        command = f"PYTHONPATH={shell_word(searched)} {command}"
    return file, command if address or outputs else None
