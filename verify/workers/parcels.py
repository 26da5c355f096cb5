"""A task with the files that it reads, for a machine that has none of them."""

import functools
import itertools
import os
import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple, Self

from verify import limits
from verify.errors import InputError, VerifyError, within
from verify.resources import PROBES_FOLDER
from verify.workers import mirror
from verify.workers.process import Worker, portable


def files_under(folder: Path, suffix: str = "") -> Iterator[Path]:
    """Not hidden ones, nor those in hidden or linked folders or in virtual environments."""
    count = 0
    for parent, folders, names in os.walk(folder):
        folders[:] = [
            name
            for name in folders
            if not (
                name.startswith((".", "__pycache__")) or Path(parent, name, "pyvenv.cfg").exists()
            )
        ]
        names = [name for name in names if name.endswith(suffix) and not name.startswith(".")]
        with within(folder):
            limits.require(count := count + len(names), limits.SENT_FILES, "files to send")
        yield from (Path(parent, name) for name in names)


class Returned(NamedTuple):
    outcome: Any
    probes: dict[str, bytes]  # What was saved of those that failed.

    def unpack(self) -> Any:
        """A probe's folder is named by its content, so one that is here already stays."""
        for name, content in self.probes.items():
            path = PROBES_FOLDER / name
            if Path(name).is_absolute() or ".." in path.parts:
                raise VerifyError(f"a worker returned the file {name!r}, which is out of place")
            if not os.path.lexists(path):
                with within(path):
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.write_bytes(content)
        return self.outcome


class Parcel(NamedTuple):
    task: bytes  # Pickled, so that only the process which runs it imports its modules.
    files: dict[Path, bytes]
    folder: Path
    home: str

    @classmethod
    def of(cls, task: Callable[[], object], paths: Iterable[Path]) -> Self:
        """Paths that are no files are left out."""
        files = {}
        for path in set(paths):
            if os.path.isfile(path):  # noqa: PTH113 (it never raises)
                with within(path):
                    steps = (-1 if part == ".." else 1 for part in path.absolute().parts[1:])
                    if min(itertools.accumulate(steps)) < 0:
                        raise InputError("its '..' leads above the root, so it cannot be sent")
                    files[path.absolute()] = path.read_bytes()
        return cls(pickle.dumps(task), files, Path.cwd(), os.path.expanduser("~"))  # noqa: PTH111

    def run(self, timeout: float, environment: Mapping[str, str]) -> Returned:
        """In a process and a folder of its own, neither of which remains."""
        with tempfile.TemporaryDirectory(prefix="verify-") as scratch:
            place = mirror.Mirror(Path(scratch).resolve(), self.home)
            place.of(self.folder).mkdir(parents=True, exist_ok=True)
            for path, content in self.files.items():
                place.of(path).parent.mkdir(parents=True, exist_ok=True)
                place.of(path).write_bytes(content)
            with closing(Worker(timeout, environment)) as worker:
                try:
                    outcome = worker.call(functools.partial(_inside, place, self.folder, self.task))
                except VerifyError as error:
                    outcome = portable(error)
            saved = place.of(self.folder) / PROBES_FOLDER
            probes = {p.relative_to(saved).as_posix(): p.read_bytes() for p in files_under(saved)}
        return Returned(outcome, probes)


def _inside(place: mirror.Mirror, folder: Path, task: bytes) -> object:
    mirror.enter(place, folder)
    return pickle.loads(task)()
