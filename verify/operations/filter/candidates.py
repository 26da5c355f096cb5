"""What a benchmark of a filter tries."""

import functools
from collections.abc import Callable, Iterator

from verify.backends.base import Backend, Gpu
from verify.backends.memory import Memory
from verify.checking.protocol.kernels import Candidate
from verify.numerics.arrays import Resident
from verify.operations.filter.kernels import controls
from verify.operations.filter.kernels.job import Job
from verify.operations.filter.kernels.nearest import Nearest
from verify.operations.filter.kernels.profiles import PROFILES, Profile
from verify.operations.filter.plan.schedule import PLAINLY, Survey, survey_of

OURS: dict[str, Profile | Nearest] = {**PROFILES, "correctly-rounded": Nearest()}


def bound(kernel: Profile | Nearest, job: Job, memory: Memory) -> Callable[[], list[Resident]]:
    """On the problem's own input."""
    return functools.partial(kernel.prepare(job, memory), memory.input("X", job.problem.input))


def candidates(job: Job, survey: Survey, backend: Backend, by_bound: bool) -> Iterator[Candidate]:
    on_gpu = isinstance(backend, Gpu)

    def ours(name: str, row: str, job: Job) -> Candidate:
        kernel, how = OURS[name], job.schedule.name if on_gpu else "as planned"
        build = functools.partial(bound, kernel, job)
        return Candidate(row, how, build, uncapturable=kernel.uncapturable, is_aside=row != name)

    schedules = [job.schedule, *(survey.rivals(job.schedule) if on_gpu else ())]
    for name in PROFILES:
        yield from (ours(name, name, job._replace(schedule=each)) for each in schedules)
    for name in OURS.keys() - PROFILES.keys():  # It makes tiles of its own, for another degree.
        yield ours(name, name, job)._replace(configuration="as planned")
    for name, control in controls.configurations(backend):
        build = functools.partial(control.bound, job.problem, job.degree)
        yield Candidate(name, control.describe(), build, control.library, is_control=True)

    first, chosen_by = next(iter(OURS)), dict[int, list[str]]()
    for choice in job.decision.choices if by_bound else ():
        name = "balanced " * choice.growth.balanced + choice.growth.name
        chosen_by.setdefault(choice.degree, []).append(name)
    for degree, names in sorted(chosen_by.items(), reverse=True):
        row, schedule = (
            f"{first} at degree {degree} ({', '.join(names)})",
            survey_of(job.problem, degree).best(),
        )
        yield ours(first, row, job._replace(degree=degree, schedule=schedule))
        if on_gpu and schedule.tiling:
            yield ours(first, f"{row}, unfused", job._replace(degree=degree, schedule=PLAINLY))
