"""A task with the files that it reads, for a machine that has none of them."""

import functools
import os
import pickle
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple, Self

from verify import limits
from verify.checking.functions.modules import is_users
from verify.errors import VerifyError, within
from verify.io import mirror
from verify.resources import PROBES_FOLDER
from verify.runtime.process import Worker, portable
from verify.runtime.tree import Tree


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
    tree: Tree
    folder: Path
    home: str
    searched: list[Path]  # For the user's modules, in order.

    @classmethod
    def of(cls, task: Callable[[], object], paths: Iterable[Path]) -> Self:
        home = os.path.expanduser("~")  # noqa: PTH111 (it never raises)
        searched = [Path(folder).resolve() for folder in sys.path if is_users(Path(folder))]
        (tree := Tree({Path.cwd(), *filter(os.path.isdir, searched)})).add(paths)
        return cls(pickle.dumps(task), tree, Path.cwd(), home, searched)

    def run(self, worker: Worker, room: str, is_wanted: Callable[[], bool]) -> Returned:
        """In that process, and a folder of its own under `room`. Neither remains."""
        with tempfile.TemporaryDirectory(prefix="verify-", dir=room) as scratch:
            place = mirror.Mirror(Path(scratch).resolve(), self.home)
            with within(room):
                self.tree.plant(place)
            task = functools.partial(_inside, place, self.folder, self.searched, self.task)
            with closing(worker):
                try:
                    outcome = worker.call(task, is_wanted)
                except VerifyError as error:
                    outcome = portable(error)
            saved = place.of(self.folder) / PROBES_FOLDER
            probes = {p.relative_to(saved).as_posix(): p.read_bytes() for p in files_under(saved)}
        return Returned(outcome, probes)


def _inside(place: mirror.Mirror, folder: Path, searched: list[Path], task: bytes) -> object:
    mirror.enter(place, folder)
    sys.path[:0] = (str(place.of(path)) for path in searched)
    return pickle.loads(task)()
