"""Launches every arithmetic under every schedule, for compute-sanitizer. See `make sanitize`."""

import fnmatch
import sys

import cupy
import numpy as np

from tests.support.patterns import patterned
from tests.support.problems import as_case
from tests.support.programs import programs
from tests.support.scans import scan
from tests.support.series import patterned_series
from verify.backends import open_backend
from verify.backends.fusion import along_axes, fused
from verify.backends.memory import Memory
from verify.operations import cases, catalogue
from verify.operations.filter import dispatch
from verify.operations.filter.kernels import fast_nearest
from verify.operations.filter.kernels.profiles import PROFILES
from verify.operations.filter.plan.tiling import tile
from verify.operations.filter.series.truth import enclosure as series_enclosure
from verify.operations.scan.plan.planner import refusal
from verify.operations.scan.plan.recipes import RECIPES
from verify.operations.scan.planned import Planned
from verify.operations.softmax.plan import tiles
from verify.operations.softmax.plan.variants import VARIANTS

# A pattern, its channels, whether it has a direction and scalar coefficients; a tile's capacity.
LAYOUTS = [
    (("ring", 4, False, False), 256),
    (("ring", 16, False, False), 128),
    (("grid", 4, False, False), 1024),
    (("ragged band", 3, True, True), 256),
    (("wide band", 2, False, False), 512),
    (("hubs", 4, True, False), None),
    (("hubs", 1, False, True), None),
]


def filters(gpu):
    count = 0
    for layout, capacity in LAYOUTS:
        dispatch._FEW_TILES = 128 * (layout[1] == 3)
        problem = patterned(*layout, degree=4)
        job, x = as_case(problem).plan().job, gpu.upload(problem.input)
        for program in programs(job, fine=2):
            tilings = [tile(program.pattern, 2, capacity, program.rows)] if capacity else []
            for tiling in tilings + [None] * (layout[1] != 16):
                dispatch.on_gpu(program, tiling, Memory(gpu))(x, 1e-30, 0.0)
                count += 1
    fast_nearest.FastStages(job, problem.thetas[0], Memory(gpu))(x)
    return count


def series(gpu):
    count = 0
    for layout, capacity in LAYOUTS:
        dispatch._FEW_TILES = 128 * (layout[1] == 3)
        plan = as_case(patterned_series(*layout, degree=4)).plan()
        x = gpu.upload(plan.problem.input)
        for profile in PROFILES.values():
            program = profile.program(plan.job)
            for tiling in [
                None,
                *([tile(program.pattern, 2, capacity, program.rows)] if capacity else []),
            ]:
                dispatch.on_gpu(program, tiling, Memory(gpu))(x, 1e-30, 0.0)
                count += 1
        series_enclosure.prepare_enclosure(plan.decision, plan.problem.thetas[0], Memory(gpu))()
    return count


def scans(gpu):
    """Each bundled case under each recipe that takes it, and a width for each other build."""
    problems = [cases.load(name).problem for name in catalogue.bundled() if "scan" in name]
    problems += [scan(np.ones((3, 8 << n)), "float32") for n in range(14)]
    count = 0
    for problem in problems:
        plan = Planned(problem)
        for recipe in RECIPES:
            if not refusal(problem, recipe):
                run = plan.prepare(recipe.name, Memory(gpu))
                run(), run()  # The second overlaps the first.
                count += 1
    return count


def softmaxes(gpu):
    """Each bundled case under each variant, and its enclosure."""
    count = 0
    for name in fnmatch.filter(catalogue.bundled(), "*softmax-*"):
        plan = cases.load(name).plan()
        for variant in VARIANTS:
            run = plan.prepare(variant, Memory(gpu))
            run(), run()
            count += 1
        plan.timed_proofs(gpu)["enclosure"]()
    return count


def loops(gpu):
    function = fused(lambda a, b, c: (a * b + c, a > b, (a - b).argmax(), a.sum(), (b > 0).any()))
    reducing = along_axes(lambda a: (a.sum(), a.argmax()))
    shapes = [(1, 1), (3, 85), (1031, 257)]
    for shape in shapes:
        function(cupy.ones(shape)[::-1], cupy.ones(shape[1]), np.float64(2))
        for axes in ((0,), (1,)):
            reducing(axes, cupy.ones(shape))
    return len(shapes)


def main(names):
    """synccheck confuses the mbarriers of clusters above 8 blocks, so it is given `portable`."""
    if "portable" in names:
        names.remove("portable")
        tiles.MOST_BLOCKS = 8
    gpu = open_backend("cuda")
    # With no pool, the sanitizer sees where each array ends.
    cupy.cuda.set_allocator(lambda size: cupy.cuda.MemoryPointer(cupy.cuda.Memory(size), 0))
    for launches in (filters, series, scans, softmaxes, loops):
        if not names or launches.__name__ in names:
            count = launches(gpu)
            gpu.synchronize()
            print(f"{launches.__name__}: {count} configurations ran")


if __name__ == "__main__":
    main(sys.argv[1:])
