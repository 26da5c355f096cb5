"""Where checks run when they must not run in the command's own process."""

from collections.abc import Callable, Iterator, Sequence
from typing import Protocol, TypeVar

from verify.errors import VerifyError

R = TypeVar("R")


class Executor(Protocol):
    def run(self, tasks: Sequence[Callable[[], R]]) -> Iterator[tuple[int, R | VerifyError]]:
        """Each task's index and outcome, as it ends. Tasks and their results can be pickled."""
