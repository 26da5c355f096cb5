"""Gets the gate the number of independent errors of an output, which it seldom needs."""

import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from verify.errors import VerifyError
from verify.evidence.gate.accuracy import Freedom
from verify.evidence.packets.dispatch import JobTask
from verify.evidence.packets.jobs import Job
from verify.operations import catalogue
from verify.runtime import Executor


class _Task(NamedTuple):
    """A `runtime.Task`, with the files of a job that has just been run."""

    job: Job

    def __call__(self) -> list[Freedom]:
        from verify.evidence.gate.samples import degrees_of_each
        from verify.operations import cases

        return degrees_of_each(cases.load(self.job.case), self.job.backend)

    def files(self) -> Iterator[Path]:
        return JobTask(self.job).files()

    def for_cluster(self) -> "_Task":
        return self


def freedom_of(job: Job, executor: Executor) -> Callable[[int], Freedom]:
    """By the number of the output. A reference runs where kernels do, and never in this process."""

    @functools.cache
    def of_each() -> list[Freedom]:
        ((_, outcome),) = executor.run([_Task(job)])
        if isinstance(outcome, VerifyError):
            raise outcome
        return outcome

    def of(output: int) -> Freedom:
        if catalogue.runs_reference(job.case):
            return of_each()[output]
        from verify.evidence.gate.samples import degrees_of_freedom
        from verify.operations import cases

        return degrees_of_freedom(cases.load(job.case), output)

    return of
