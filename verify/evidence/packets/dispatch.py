"""Hands jobs to an executor. The command's own process imports neither NumPy nor Numba here."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from verify.errors import CannotRunError, VerifyError
from verify.evidence.packets import uploads
from verify.evidence.packets.jobs import Certified, Job, Outcomes
from verify.progress import track
from verify.runtime import Executor


class JobTask(NamedTuple):
    """A job as a `runtime.Task`."""

    job: Job
    libraries: tuple[tuple[str, str], ...] = ()  # Installed modules, with the hashes they need.

    def __call__(self) -> Outcomes:
        from verify.evidence.packets.making import make

        for module, expected in self.libraries:
            if uploads.package_hash(module) != expected:
                raise CannotRunError(
                    f"the worker's package of {module} differs from yours; install the same there"
                )
        return make(self.job)

    def files(self) -> Iterator[Path]:
        return uploads.files_of(self.job)

    def for_cluster(self) -> "JobTask":
        return self._replace(libraries=tuple(uploads.installed_kernels(self.job)))


def perform(
    jobs: Sequence[Job], executor: Executor, keep: Callable[[Certified], None] = lambda _: None
) -> list[tuple[Job, Outcomes]]:
    """Run the jobs, and return them in order. `keep` gets each new certificate as its job ends."""
    ended, found = executor.run([JobTask(job) for job in jobs]), dict[int, Outcomes]()
    for _, (index, outcomes) in zip(track(jobs, "Checking cases"), ended, strict=True):
        if isinstance(outcomes, VerifyError):
            outcomes = dict.fromkeys(jobs[index].kernels, outcomes)
        found[index] = outcomes
        for made in outcomes.values():
            if isinstance(made, Certified) and made.files:
                keep(made)
    return [(job, found[index]) for index, job in enumerate(jobs)]
