"""Where checks run when they must not run in the command's own process."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Protocol, Self, TypeVar

from verify.errors import VerifyError

R = TypeVar("R")
R_co = TypeVar("R_co", covariant=True)


class Task(Protocol[R_co]):
    """It and its result can be pickled."""

    def __call__(self) -> R_co: ...

    def files(self) -> Iterable[Path]:
        """Those of the user's that it may read."""

    def for_elsewhere(self) -> Self:
        """With what it must find installed on another machine."""


class Executor(Protocol):
    def run(self, tasks: Sequence[Task[R]]) -> Iterator[tuple[int, R | VerifyError]]:
        """Each task's index and outcome, as it ends."""
