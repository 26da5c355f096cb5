"""Times a model's choices on the published cases, beside the controls."""

import functools
import statistics
import timeit
from collections.abc import Callable
from dataclasses import replace
from typing import cast

from verify.backends.base import Gpu
from verify.backends.memory import Memory
from verify.checking import pipeline
from verify.errors import CannotRunError
from verify.operations import cases
from verify.operations.rowwise import bandwidth
from verify.operations.rowwise.routing import resident_input
from verify.operations.scan.plan import planner
from verify.operations.scan.plan.model import Model
from verify.operations.scan.plan.recipes import RECIPES
from verify.operations.scan.planned import CONTROLS, Planned
from verify.operations.scan.problem import Scan
from verify.operations.scan.tuning.gates import Timed, Trial, summarised
from verify.operations.scan.tuning.stopwatch import CALIBRATION, HELD_OUT, Stopwatch, case_ids
from verify.progress import track

_RUNS, _DECISIONS = 2, 101


def trial(model: Model, gpu: Gpu) -> Trial:
    """Time every case twice. The second run has new plans, memory and graphs."""
    names = case_ids(CALIBRATION + HELD_OUT)
    runs = [
        [_timed(name, model, gpu) for name in track(names, f"Run {run + 1} of {_RUNS}")]
        for run in range(_RUNS)
    ]
    versions = pipeline.versions(gpu)
    return Trial(
        model.name, model.sha256, model.device.name, gpu.device, versions, summarised(runs), runs
    )


def _timed(name: str, model: Model, gpu: Gpu) -> Timed:
    case = cases.load(name)
    problem, watch = replace(cast(Scan, case.problem), model=model), Stopwatch(case, gpu)
    plan = Planned(problem, gpu.device)
    ours = ["auto", *(recipe.name for recipe in RECIPES if recipe.key in plan.record.scores)]
    graphs = {kernel: watch.graph(functools.partial(plan.prepare, kernel)) for kernel in ours}
    graphs["unoverlapped"] = watch.graph(plan.unoverlapped)
    before, chosen, after = (watch.samples(graphs[k]) for k in ("general", "auto", "general"))
    others = {kernel: watch.samples(graph) for kernel, graph in graphs.items() if kernel != "auto"}
    for kernel, graph in graphs.items():
        watch.require_pass(kernel, graph)

    compiled, unavailable = dict[str, list[float]](), dict[str, str]()
    for kernel, control in CONTROLS.items():
        if control.mode:
            build = functools.partial(plan.prepare, kernel)
            try:
                graphs[kernel] = watch.graph(build, control.library)
            except (CannotRunError, RuntimeError) as error:
                unavailable[kernel] = " ".join(str(error).split())[:300]
                continue
            samples = watch.samples(graphs[kernel])
            if (verdict := watch.verdict(graphs[kernel])) == "pass":
                compiled[kernel] = samples
            else:
                unavailable[kernel] = f"its verdict is {verdict}"

    passes: dict[str, list[float]] = {}
    for candidate in bandwidth.candidates(problem, gpu):
        samples = watch.samples(watch.graph(candidate.build))
        passes[candidate.kernel] = min(
            passes.get(candidate.kernel, samples), samples, key=statistics.median
        )

    dispatcher, x = plan.dispatcher("auto", Memory(gpu)), resident_input(problem, Memory(gpu))
    return Timed(
        case=name,
        is_held_out=(problem.rows, problem.width) in HELD_OUT,
        dispatch=dispatcher.explain(x, None),
        before=before,
        chosen=chosen,
        after=after,
        unoverlapped=others.pop("unoverlapped"),
        recipes=others,
        compiled=compiled,
        unavailable=unavailable,
        plain_pass=passes[bandwidth.NAME],
        overlapped_pass=passes.get(bandwidth.OVERLAPPED, passes[bandwidth.NAME]),
        preparation={kernel: round(graph.preparation, 4) for kernel, graph in graphs.items()},
        planning=_host_time(lambda: planner.decide(problem, gpu.device)),
        guarding=_host_time(lambda: dispatcher.explain(x, None)),
    )


def _host_time(work: Callable[[], object]) -> float:
    """The median, in microseconds."""
    return round(1e6 * statistics.median(timeit.repeat(work, number=1, repeat=_DECISIONS)), 2)
