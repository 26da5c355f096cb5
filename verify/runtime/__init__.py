"""Runs checks in worker processes, on this machine or on a Dask cluster."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Protocol, Self, TypeVar

from verify.errors import VerifyError

R = TypeVar("R")
R_co = TypeVar("R_co", covariant=True)


class Task(Protocol[R_co]):
    """Work for another process. Both the task and its result must be picklable."""

    def __call__(self) -> R_co: ...

    def files(self) -> Iterable[Path]:
        """The user's files that a cluster must be sent."""

    def for_cluster(self) -> Self:
        """A copy that first checks that the worker has the user's installed packages."""


class Executor(Protocol):
    def run(self, tasks: Sequence[Task[R]]) -> Iterator[tuple[int, R | VerifyError]]:
        """Yield each task's index and outcome, as it ends."""
