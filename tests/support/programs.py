"""Every program that a monomial filter runs on a GPU."""

from verify.operations.filter.kernels import fast_nearest
from verify.operations.filter.kernels.profiles import PROFILES
from verify.operations.filter.truth import enclosure
from verify.operations.filter.truth.system import system


def programs(job, **changes):
    problem, stacked = job.problem, system(job.problem, job.problem.thetas[0])
    design = fast_nearest.design(problem, stacked)._replace(**changes)
    return [
        *(profile.program(job) for profile in PROFILES.values()),
        *(fast_nearest.program(problem, stacked, design, radii) for radii in (False, True)),
        enclosure.program(problem, stacked, job.decision.scales[0]),
    ]
