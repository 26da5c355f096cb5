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
from verify.checking.functions.probing import probe, reason_of
from verify.checking.protocol.kernels import Candidate
from verify.checking.results import Results, WrongResult, as_result, as_stored
from verify.errors import CannotRunError, InputError
from verify.progress import track, working

# What a library raises when it lacks memory, or a layout, or cannot be captured.
_UNAVAILABLE = (CannotRunError, MemoryError, RuntimeError)
_COPY = -1  # Among the indices of candidates, this stands for the copy that measures bandwidth.


class Options(NamedTuple):
    kernels: Collection[str] | None = None  # The built-in kernels to time. None is all of them.
    functions: Sequence[Caller] = ()  # The user's kernels.
    probes: bool = True
    by_bound: bool = False  # Also time the degree that each of the planner's bounds would choose.
    runs: int = 1


class _Timed(NamedTuple):
    work: Work
    judge: Callable[[], Validation] | None = None  # Makes one more call, and judges its result.


Trial = tuple[CandidateRecord, _Timed | None]  # With None, the candidate is not to be timed.


def measure(case: Case, backend: Backend, options: Options) -> Report:
    case = case.on(backend.device)
    plan, planning = case.kernel_plan(), case.planned[1]
    benchmark = _Benchmark(case, backend, options)
    runs = [benchmark.run(seed) for seed in range(options.runs)]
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
    def __init__(self, case: Case, backend: Backend, options: Options) -> None:
        self._case, self._backend, self._options = case, backend, options
        self.clock, self._validator = Clock(backend), Validator(case, backend)
        self._candidates = [
            candidate
            for candidate in case.kernel_plan().candidates(backend, options.by_bound)
            if options.kernels is None
            or candidate.kernel in options.kernels
            or candidate.is_control
            or candidate.is_aside
            or candidate.is_bandwidth
        ]

    def run(self, seed: int) -> Run:
        """Time the fastest candidate of each kernel and kind of launch. Runs share the truth."""
        records: list[CandidateRecord] = []
        chosen: dict[tuple[str, str], tuple[float, int, _Timed]] = {}  # A median, and an index.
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
            if judge and (judged := judge()).verdict != "pass":
                reason = f"after it was timed: {judged.reason}"
                records[index] = replace(records[index], verdict=judged.verdict, reason=reason)
                del samples[index]
        copy = figures.summarised(samples.pop(_COPY)[CONDITIONS[0]])
        least_time = copy.median * self._case.kernel_plan().least_bytes() / self.clock.copy_bytes
        rows = figures.rows(records, samples, least_time)
        shown = [(records[row.candidate], works[row.candidate]) for row in rows]
        return Run(records, rows, copy, list(self._pairs(shown, seed)))

    def _pairs(self, rows: Sequence[tuple[CandidateRecord, Work]], seed: int) -> Iterator[Pair]:
        """Time each row in turns with its baseline, if it has one."""
        baselines = {candidate.kernel: candidate.baseline for candidate in self._candidates}
        places = {(own.kernel, own.launch): n for n, (own, _) in enumerate(rows)}
        for n, (own, work) in enumerate(rows):
            if (base := places.get((baselines.get(own.kernel) or "", own.launch))) is not None:
                for condition in (CONDITIONS[0], *work.batches):
                    found = self.clock.paired(work, rows[base][1], condition, seed)
                    yield Pair(n, base, condition, statistics.median(found), found)

    def _trials(self) -> Iterator[Trial]:
        for caller in self._options.functions:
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
            judged = None if role in ("control", "bandwidth") else self._run_guarded(candidate)
            if judged and judged.verdict != "pass":
                trial: Trial = _with_verdict(direct, judged), None
            else:
                trial = self._trial(direct, candidate, run)
        except _UNAVAILABLE as error:
            trial = _unavailable(direct, error), None
        yield trial

        if isinstance(self._backend, Gpu) and trial[1]:
            graph = replace(direct, launch="graph")
            try:
                if candidate.uncapturable:
                    raise CannotRunError(candidate.uncapturable)
                trial = self._trial(graph, candidate, run)
            except _UNAVAILABLE as error:
                trial = _unavailable(graph, error), None
            yield trial

    def _run_guarded(self, candidate: Candidate) -> Validation:
        """Judge one run in guarded memory. A control cannot, as its library allocates its own."""
        memory = GuardedMemory(self._backend)
        return self._rule(candidate.build(memory)(), memory.breaches())

    def _trial(self, record: CandidateRecord, candidate: Candidate, call: Call) -> Trial:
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
            return next((judged for judged in each if judged.verdict != "pass"), each[0])

        return _timed_if_passing(record, work, judge)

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
        judged = self._validator.rule(results)
        needs_probes = judged.verdict == "pass" and self._options.probes
        if needs_probes and (failure := probe(case, caller, self._backend).failure):
            judged = Validation(failure.verdict, reason_of(failure), [])
        if judged.verdict != "pass":
            return _with_verdict(record, judged), None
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

        # A user's function may work on any stream, which events would miss.
        conditions = [c for c in self.clock.conditions if "event" not in c]
        return _timed_if_passing(record, Work(run, conditions, scope), judge)


def _timed_if_passing(
    record: CandidateRecord, work: Work, judge: Callable[[], Validation]
) -> Trial:
    """Judge the second call of the work. `run` judges it again after the last sample."""
    with work.scope():
        work.run()
    judged = judge()
    return _with_verdict(record, judged), _Timed(work, judge) if judged.verdict == "pass" else None


def _with_verdict(record: CandidateRecord, judged: Validation) -> CandidateRecord:
    return replace(record, **judged._asdict())


def _unavailable(record: CandidateRecord, error: Exception) -> CandidateRecord:
    return replace(record, reason=" ".join(str(error).split())[:300] or type(error).__name__)
