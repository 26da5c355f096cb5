"""A whole benchmark: verify each candidate, let pilots choose, and confirm with fresh samples."""

import itertools
import statistics
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from verify.backends.base import Backend, Gpu
from verify.backends.memory import GuardedMemory, Memory
from verify.bench import figures, launches
from verify.bench.clock import Clock, Work
from verify.bench.launches import Call
from verify.bench.report import CONDITIONS, CandidateRecord, Pair, Report, Run
from verify.bench.validator import Validation, Validator
from verify.checking import pipeline
from verify.checking.case import Case
from verify.checking.certificate import worst_verdict
from verify.checking.functions.calling import Caller
from verify.checking.functions.probing import probe
from verify.checking.protocol.kernels import Candidate
from verify.checking.results import Results, WrongResult, as_result, as_stored
from verify.errors import CannotRunError, InputError
from verify.progress import track, working

# What a library raises when it lacks memory, or a layout, or cannot be captured.
_UNAVAILABLE = (CannotRunError, MemoryError, RuntimeError)
_COPY = -1


class Choice(NamedTuple):
    kernels: Collection[str] | None = None  # Of ours. None is all of them.
    functions: Sequence[Caller] = ()
    probes: bool = True
    by_bound: bool = False
    runs: int = 1


class _Timed(NamedTuple):
    work: Work
    judge: Callable[[], Validation] | None = None  # Makes one more call, and rules on its result.


Trial = tuple[CandidateRecord, _Timed | None]


def measure(case: Case, backend: Backend, choice: Choice) -> Report:
    case = case.on(backend.device)
    plan, planning = case.kernel_plan(), case.planned[1]
    benchmark = _Benchmark(case, backend, choice)
    runs = [benchmark.run(seed) for seed in range(choice.runs)]
    verdicts = [c.verdict for run in runs for c in run.candidates if c.role == "kernel"]
    if not any(verdicts):
        raise CannotRunError(f"no kernel can run: {runs[0].candidates[0].reason}")
    passed = [c.kernel for c in runs[0].candidates if c.role == "kernel" and c.verdict == "pass"]
    inspections = list(plan.inspections(backend, list(dict.fromkeys(passed))))
    verdicts += [inspection.verdict for inspection in inspections if not inspection.is_control]
    return Report(
        case=case.name,
        backend=backend.name,
        device=backend.device,
        plan=plan.headline(),
        verdict=worst_verdict(filter(None, verdicts)),
        gates=figures.GATES,
        planning=planning,
        least_bytes=plan.least_bytes(),
        copy_bytes=benchmark.clock.copy_bytes,
        inputs=case.problem.hashes(),
        versions=pipeline.versions(backend),
        runs=runs,
        inspections=inspections,
    )


class _Benchmark:
    def __init__(self, case: Case, backend: Backend, choice: Choice) -> None:
        self._case, self._backend, self._choice = case, backend, choice
        self.clock, self._validator = Clock(backend), Validator(case, backend)
        self._candidates = [
            candidate
            for candidate in case.kernel_plan().candidates(backend, choice.by_bound)
            if choice.kernels is None
            or candidate.kernel in choice.kernels
            or candidate.is_control
            or candidate.is_aside
            or candidate.is_bandwidth
        ]

    def run(self, seed: int) -> Run:
        """It shares only the truth with other runs. A kernel has a row for each kind of launch."""
        records, chosen = (
            list[CandidateRecord](),
            dict[tuple[str, str], tuple[float, int, _Timed]](),
        )
        for record, timed in self._trials():
            if timed:
                record = replace(record, pilot=self.clock.pilot(timed.work))
                entry = (statistics.median(record.pilot), len(records), timed)
                key = (record.kernel, record.launch)
                chosen[key] = min(chosen.get(key, entry), entry)
            records.append(record)
        works = {index: timed.work for _, index, timed in chosen.values()}
        pilots = {index: records[index].pilot for index in works}
        works[_COPY] = Work(self.clock.copy, self.clock.conditions[:1])
        pilots[_COPY] = self.clock.pilot(works[_COPY])
        samples = self.clock.confirm(works, pilots, seed)
        for _, index, (_, judge) in chosen.values():
            if judge and (ruled := judge()).verdict != "pass":
                reason = f"after it was timed: {ruled.reason}"
                records[index] = replace(records[index], verdict=ruled.verdict, reason=reason)
                del samples[index]
        copy = figures.summarised(samples.pop(_COPY)[CONDITIONS[0]])
        least_time = copy.median * self._case.kernel_plan().least_bytes() / self.clock.copy_bytes
        rows = figures.rows(records, samples, least_time)
        shown = [(records[row.candidate], works[row.candidate]) for row in rows]
        return Run(records, rows, copy, list(self._pairs(shown, seed)))

    def _pairs(self, rows: Sequence[tuple[CandidateRecord, Work]], seed: int) -> Iterator[Pair]:
        baselines = {candidate.kernel: candidate.baseline for candidate in self._candidates}
        places = {(own.kernel, own.launch): n for n, (own, _) in enumerate(rows)}
        for n, (own, work) in enumerate(rows):
            if (base := places.get((baselines.get(own.kernel) or "", own.launch))) is not None:
                for condition in (CONDITIONS[0], *work.batches):
                    found = self.clock.paired(work, rows[base][1], condition, seed)
                    yield Pair(n, base, condition, statistics.median(found), found)

    def _trials(self) -> Iterator[Trial]:
        for caller in self._choice.functions:
            yield self._function(caller)
        for candidate in track(self._candidates, "Verifying, and taking pilots"):
            yield from self._candidate(candidate)
        for name, run in self._case.kernel_plan().timed_proofs(self._backend).items():
            work = Work(run, self.clock.conditions[:1])
            yield CandidateRecord(name, "proof", "", "direct"), _Timed(work)

    def _candidate(self, candidate: Candidate) -> Iterator[Trial]:
        role = "control" if candidate.is_control else "aside" if candidate.is_aside else "kernel"
        role = "bandwidth" if candidate.is_bandwidth else role
        direct = CandidateRecord(candidate.kernel, role, candidate.configuration, "direct")
        try:
            start, memory = time.perf_counter_ns(), Memory(self._backend)
            run = candidate.build(memory)
            run()
            self._backend.synchronize()
            spent, used = time.perf_counter_ns() - start, [k.resources() for k in memory.launches]
            direct = replace(direct, preparation=spent, resources=list(dict.fromkeys(used)))
            ruled = None if role in ("control", "bandwidth") else self._guarded(candidate)
            trial = (
                _barred(direct, ruled)
                if ruled and ruled.verdict != "pass"
                else self._tried(direct, candidate, run)
            )
        except _UNAVAILABLE as error:
            trial = _unavailable(direct, error), None
        yield trial

        if isinstance(self._backend, Gpu) and trial[1]:
            graph = replace(direct, launch="graph")
            try:
                if candidate.uncapturable:
                    raise CannotRunError(candidate.uncapturable)
                trial = self._tried(graph, candidate, run)
            except _UNAVAILABLE as error:
                trial = _unavailable(graph, error), None
            yield trial

    def _guarded(self, candidate: Candidate) -> Validation:
        """Not for controls, whose libraries allocate for themselves."""
        memory = GuardedMemory(self._backend)
        return self._rule(candidate.build(memory)(), memory.breaches())

    def _tried(self, record: CandidateRecord, candidate: Candidate, call: Call) -> Trial:
        run, batches = call, dict[str, tuple[Call, int]]()
        if isinstance(self._backend, Gpu):
            run, batches = launches.on_gpu(
                call, candidate, record.launch, self._case.operation.batches
            )
        work = Work(run, [*self.clock.conditions, *batches], batches=batches)
        if candidate.is_bandwidth:
            return record, _Timed(work)

        def judge() -> Validation:
            each = [self._rule(way(), []) for way in (run, *(way for way, _ in batches.values()))]
            return next((ruled for ruled in each if ruled.verdict != "pass"), each[0])

        return _admitted(record, work, judge)

    def _rule(self, outputs: Sequence[Any], breaches: list[str]) -> Validation:
        faults = [f"the kernel {breach}" for breach in breaches]
        stored = as_stored(self._case.problem, outputs)
        return self._validator.rule(Results(stored, faults))

    def _function(self, caller: Caller) -> Trial:
        case, start = self._case, time.perf_counter_ns()
        with working(f"Running {caller.name}"):
            results = caller.run(case.plan())
        spent = time.perf_counter_ns() - start
        record = CandidateRecord(
            caller.name, "kernel", caller.library.name, "direct", preparation=spent
        )
        ruled = self._validator.rule(results)
        if ruled.verdict == "pass" and self._choice.probes:
            probes = probe(case, caller, self._backend.name)
            if failure := probes.failure:
                ruled = Validation(
                    "fail", f"the probe '{failure.name}' fails: {failure.reason}", []
                )
        if ruled.verdict != "pass":
            return _barred(record, ruled)
        run, scope = caller.resident(case.plan())

        def judge() -> Validation:
            with scope():
                returned = run()
            try:
                outputs = [
                    as_result(*pair, "returned")
                    for pair in zip(itertools.cycle(case.problem.outputs), returned)
                ]
            except (InputError, WrongResult) as wrong:
                return Validation("fail", f"on a later call: {wrong}", [])
            return self._validator.rule(Results(outputs, [], is_external=True))

        # Its work may be on any stream, which events would miss.
        conditions = [c for c in self.clock.conditions if "event" not in c]
        return _admitted(record, Work(run, conditions, scope), judge)


def _admitted(record: CandidateRecord, work: Work, judge: Callable[[], Validation]) -> Trial:
    """The call that is timed is judged on its second use, and again after its last."""
    with work.scope():
        work.run()
    ruled = judge()
    return _barred(record, ruled)[0], _Timed(work, judge) if ruled.verdict == "pass" else None


def _barred(record: CandidateRecord, ruled: Validation) -> Trial:
    return replace(record, **ruled._asdict()), None


def _unavailable(record: CandidateRecord, error: Exception) -> CandidateRecord:
    return replace(record, reason=" ".join(str(error).split())[:300] or type(error).__name__)
