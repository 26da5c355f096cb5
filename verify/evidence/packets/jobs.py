"""The work on one case, as it is sent to a worker. Nothing heavy is imported until it runs."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from verify.errors import CannotRunError, VerifyError
from verify.evidence.packets.manifest import Entry, Settings
from verify.evidence.packets.reliance import Reliance
from verify.io.paths import located
from verify.progress import track
from verify.runtime import Executor

ALL_KERNELS = "all"


class Job(NamedTuple):
    """Our kernels share the case's plan. A user's function has a job, and a process, to itself."""

    case: str
    kernels: tuple[str | None, ...]
    backend: Literal["auto", "cpu", "cuda"]
    settings: Settings
    commit: str | None = None
    earlier: tuple[tuple[Entry, bool], ...] = ()  # As `Draft.leftovers` gives them.
    installed: tuple[tuple[str, str], ...] = ()  # Packages that hold kernels, with their hashes.

    def __call__(self) -> "list[Outcome]":
        from verify.evidence.packets.making import make

        return make(self)

    def files(self) -> Iterator[Path]:
        from verify.evidence.packets.needs import needs

        yield from needs(self.case, self.kernels)
        yield from map(located, filter(None, [self.settings.model]))

    def for_elsewhere(self) -> "Job":
        from verify.evidence.packets.needs import installed

        return self._replace(installed=tuple(installed(self.case, self.kernels)))


class Made(NamedTuple):
    entry: Entry
    files: dict[str, bytes]  # Empty if an earlier entry still holds.
    reliance: Reliance | None = None  # Of a user's function.


class Outcome(NamedTuple):
    case: str
    kernel: str | None
    result: Made | VerifyError


def grouped(kernels: Sequence[str | None]) -> list[tuple[str | None, ...]]:
    """For one job each."""
    unique = list(dict.fromkeys(kernels))
    ours = tuple(name for name in unique if name is not None and ":" not in name)
    return [ours] * bool(ours) + [(name,) for name in unique if name not in ours]


def perform(jobs: Sequence[Job], executor: Executor) -> Iterator[tuple[int, list[Outcome]]]:
    """Each job's index and outcomes, as it ends."""
    ended = executor.run(jobs)
    for _, (index, found) in zip(track(jobs, "Checking cases"), ended, strict=True):
        if isinstance(found, VerifyError):
            found = [Outcome(jobs[index].case, name, found) for name in jobs[index].kernels]
        yield index, list(map(_of_the_users_code, found))


def _of_the_users_code(outcome: Outcome) -> Outcome:
    """With other files than the user's, a worker has judged another function."""
    reliance = outcome.result.reliance if isinstance(outcome.result, Made) else None
    if file := reliance and min(reliance.unsent(), default=None):
        message = f"the worker ran the function without your {file}; give that to --send"
        return outcome._replace(result=CannotRunError(message))
    return outcome
