"""Our kernels by name, and how a filter's or a series' plan runs and times them."""

import functools
from abc import abstractmethod
from collections.abc import Callable, Iterator

from verify.backends.base import Backend, Gpu
from verify.backends.memory import Memory
from verify.backends.products import Product, plain
from verify.checking.protocol.kernels import Candidate, KernelPlan
from verify.numerics.arrays import DeviceArray, Floats
from verify.operations.filter.kernels import controls
from verify.operations.filter.kernels.job import Applied, Apply, Job
from verify.operations.filter.kernels.nearest import Nearest
from verify.operations.filter.kernels.profiles import PROFILES, Profile
from verify.operations.filter.plan.schedule import TileCosts
from verify.operations.filter.problem import Filter, Theta

OURS: dict[str, Profile | Nearest] = {**PROFILES, "correctly-rounded": Nearest()}


class RecurrencePlan(KernelPlan):
    """What the plans for Horner's rule and for Clenshaw's have in common."""

    problem: Filter
    job: Job
    tile_costs: TileCosts

    @abstractmethod
    def _enclosure(self, theta: Theta, memory: Memory) -> Callable[[], DeviceArray]: ...

    @abstractmethod
    def _baseline(self, theta: Theta, product: Product) -> list[Floats]: ...

    def _compile(self, kernel: str, job: Job, memory: Memory) -> Apply:
        """Make one of our kernels a function of X."""
        return OURS[kernel].prepare(job, memory)

    def bind(self, kernel: str, job: Job, memory: Memory) -> Callable[[], list[DeviceArray]]:
        """Bind one of our kernels to the problem's own input."""
        apply = self._compile(kernel, job, memory)
        return functools.partial(apply, memory.input("X", job.problem.input))

    def prepare(self, kernel: str, memory: Memory) -> Callable[[], list[DeviceArray]]:
        if kernel in controls.CONTROLS:
            return controls.CONTROLS[kernel].bind(self.job, memory)
        return self.bind(kernel, self.job, memory)

    def applier(self, kernel: str, backend: Backend) -> Applied:
        return Applied(self._compile(kernel, self.job, Memory(backend)), kernel)

    def _candidate(self, kernel: str, job: Job, backend: Backend) -> Candidate:
        follows_schedule = isinstance(backend, Gpu) and kernel in PROFILES
        how = job.schedule.name if follows_schedule else "as planned"
        build = functools.partial(self.bind, kernel, job)
        return Candidate(kernel, how, build, uncapturable=OURS[kernel].uncapturable)

    def candidates(self, backend: Backend, by_bound: bool) -> Iterator[Candidate]:
        schedules = [self.job.schedule]
        if isinstance(backend, Gpu):
            schedules += self.tile_costs.alternatives(self.job.schedule)
        for name in OURS:
            # The correctly rounded kernel runs to another degree, so it makes its own tiles.
            for schedule in schedules if name in PROFILES else schedules[:1]:
                yield self._candidate(name, self.job._replace(schedule=schedule), backend)
        for name, control in controls.configurations(backend):
            build = functools.partial(control.bind, self.job)
            yield Candidate(name, control.describe(), build, control.library, is_control=True)

    def least_bytes(self) -> int:
        dense = self.problem.input.nbytes * (1 + len(self.problem.outputs))
        return dense + sum(array.nbytes for array in self.problem.pencil)

    def timed_proofs(self, backend: Backend) -> dict[str, Callable[[], object]]:
        thetas = self.problem.thetas
        enclosures = [self._enclosure(theta, Memory(backend)) for theta in thetas]
        found: dict[str, Callable[[], object]] = {"enclosure": lambda: [e() for e in enclosures]}
        if not isinstance(backend, Gpu):
            found["baseline"] = lambda: [self._baseline(theta, plain) for theta in thetas]
        return found
