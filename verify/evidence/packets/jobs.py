"""The work on one case that a worker process is given, and what it sends back."""

from collections.abc import Sequence
from typing import NamedTuple

from verify.choices import BackendChoice
from verify.errors import VerifyError
from verify.evidence.packets.manifest import Entry, Settings

ALL_KERNELS = "all"


class Job(NamedTuple):
    case: str
    kernels: tuple[str | None, ...]  # None stands for whatever the case itself names.
    backend: BackendChoice
    settings: Settings
    commit: str | None = None
    earlier: tuple[Entry, ...] = ()  # Entries of earlier runs, kept if they are still valid.


class Certified(NamedTuple):
    entry: Entry
    files: dict[str, bytes]  # By their names in the packet. Empty if an earlier entry was kept.


Outcomes = dict[str | None, Certified | VerifyError]  # Of one job, by kernel.


def grouped(kernels: Sequence[str | None]) -> list[tuple[str | None, ...]]:
    """Split kernels into jobs. Built-in ones share a plan; a user's function runs alone."""
    unique = list(dict.fromkeys(kernels))
    built_in = tuple(name for name in unique if name is not None and ":" not in name)
    others = [(name,) for name in unique if name not in built_in]
    return [built_in, *others] if built_in else [*others]
