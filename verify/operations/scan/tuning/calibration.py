"""Times every recipe on the calibration shapes alone, fits, and freezes."""

import functools
import statistics
from typing import cast

from msgspec.structs import replace

from verify.backends.base import Gpu
from verify.checking import pipeline
from verify.numerics.formats import FLOAT32, FORMATS, Arithmetic
from verify.operations import cases
from verify.operations.scan.kernels.dispatch import compile_build, usable_blocks
from verify.operations.scan.plan import planner
from verify.operations.scan.plan.fit import fit
from verify.operations.scan.plan.model import ITEMSIZES, Device, Model, Time
from verify.operations.scan.plan.recipes import GENERAL, RECIPES, builds
from verify.operations.scan.planned import Planned
from verify.operations.scan.problem import Scan
from verify.operations.scan.tuning.stopwatch import CALIBRATION, CALLS, SAMPLES, Stopwatch, case_ids
from verify.progress import track


def _residency(gpu: Gpu) -> dict[str, dict[str, int]]:
    found: dict[str, dict[str, int]] = {storage: {} for storage in ITEMSIZES}
    for storage, build in track([(s, b) for s in ITEMSIZES for b in builds()], "Compiling"):
        launch = compile_build(gpu, build, Arithmetic(FORMATS[storage], FLOAT32))
        found[storage][str(build)] = usable_blocks(launch)
    return found


def calibrate(gpu: Gpu, name: str) -> Model:
    versions = pipeline.versions(gpu)
    model = Model(
        name=name,
        source=f"verify {versions['verify']}, NVRTC {versions['nvrtc']}, CUDA driver "
        f"{versions['cuda-driver']}: medians of {SAMPLES} graphs of {CALLS} launches",
        device=Device(gpu.device, gpu.multiprocessors),
        resident=_residency(gpu),
        coefficients={},
        times=[],
    )
    times = []
    for case in map(cases.load, track(case_ids(CALIBRATION), "Calibrating")):
        problem, watch = cast(Scan, case.problem), Stopwatch(case, gpu)
        plan, storage = Planned(problem, gpu.device), problem.storage.name
        for recipe in RECIPES:
            runs = recipe == GENERAL or model.blocks(recipe, problem.width, storage)
            if runs and not planner.refusal(problem, recipe):
                graph = watch.graph(functools.partial(plan.prepare, recipe.name))
                median = statistics.median(watch.samples(graph))
                watch.require_pass(recipe.name, graph)
                times.append(Time(problem.rows, problem.width, storage, recipe.name, median))
    return replace(model, coefficients=fit(model, times), times=times)
