"""A task with copies of the files that it reads, for a machine that shares no disk with ours."""

import functools
import os
import pickle
import sys
import tempfile
from collections.abc import Callable, Iterable
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from verify import limits
from verify.checking.functions.modules import users_import_path
from verify.errors import InputError, VerifyError, within
from verify.io import mirror
from verify.replay.files import MANIFEST, SCRIPT, UNFINISHED
from verify.resources import PROBES_FOLDER
from verify.runtime.process import Worker, picklable


def files_under(folder: Path, suffixes: tuple[str, ...] = ("",)) -> list[Path]:
    """List the files in and below a folder, except hidden ones and those in linked folders."""
    found: list[Path] = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not _is_left_out(Path(parent, name))]
        paths = (Path(parent, n) for n in names if n.endswith(suffixes) and not n.startswith("."))
        found += filter(os.path.isfile, paths)
        if len(found) > limits.SENT_FILES:
            raise InputError(
                f"{folder}: a cluster can be sent at most {limits.SENT_FILES:,} files of one "
                "folder; move what the function needs to a smaller one"
            )
    return found


def _is_left_out(folder: Path) -> bool:
    """Whether it is hidden, generated, a virtual environment or a packet."""
    if folder.name.startswith(".") or folder.name in ("__pycache__", PROBES_FOLDER.name):
        return True
    markers = (["pyvenv.cfg"], ["conda-meta"], [UNFINISHED], [MANIFEST, SCRIPT, "witnesses"])
    return any(all(os.path.lexists(folder / name) for name in names) for names in markers)


class RemoteResult(NamedTuple):
    outcome: Any  # The task's result, or a VerifyError.
    probes: dict[str, bytes]  # The files that failing probes left in the worker's PROBES_FOLDER.

    def unpack(self) -> Any:
        """Save the probes here. They are named by content, so an existing file is kept."""
        for name, content in self.probes.items():
            path = PROBES_FOLDER / name
            if Path(name).is_absolute() or ".." in path.parts:
                raise VerifyError(f"a worker returned the file {name!r}, outside {PROBES_FOLDER}")
            if not os.path.lexists(path):
                with within(path):
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.write_bytes(content)
        return self.outcome


class Bundle:
    """Files are stored by their real paths, with every folder and link on the way to them.

    So a path that passes through a link or `..` leads to the same file in the worker's copy.
    """

    def __init__(self, task: Callable[[], object], paths: Iterable[Path]) -> None:
        """A folder among the paths is sent empty, and a path that leads to nothing is skipped."""
        self._task = pickle.dumps(task)  # So only the process that runs it imports its modules.
        self._home = os.path.expanduser("~")  # noqa: PTH111 (it never raises)
        self._cwd, self._import_path = Path.cwd(), users_import_path()
        self._folders = {self._cwd, *filter(os.path.isdir, self._import_path)}
        self._links, self._files = dict[Path, Path](), dict[Path, bytes]()
        for path in filter(os.path.exists, paths):
            with within(path):
                if (real := self._follow(path.absolute())).is_dir():
                    self._folders.add(real)
                elif real.is_file() and real not in self._files:
                    self._files[real] = real.read_bytes()

    def _follow(self, path: Path) -> Path:
        """Return the real path, and record the folders and links that lead to it."""
        place = Path(path.anchor)
        for part in path.parts[1:]:
            self._folders.add(place)
            if part == ".." and place == place.parent:
                raise InputError("its '..' leads above the root, so it cannot be sent")
            step = place / part
            place = step.resolve()
            if step.is_symlink():
                self._links[step] = place
        self._folders.add(place.parent)
        return place

    def run(self, worker: Worker, scratch: str, is_wanted: Callable[[], bool]) -> RemoteResult:
        """Unpack the files under `scratch` and run the task in `worker`. Then remove both."""
        with tempfile.TemporaryDirectory(prefix="verify-", dir=scratch) as root:
            copy = mirror.Mirror(Path(root).resolve(), self._home)
            with within(scratch):
                for folder in self._folders:
                    copy.of(folder).mkdir(parents=True, exist_ok=True)
                for path, content in self._files.items():
                    copy.of(path).write_bytes(content)
                for path, target in self._links.items():
                    copy.of(path).symlink_to(copy.of(target))
            task = functools.partial(_run_in, copy, self._cwd, self._import_path, self._task)
            with closing(worker):
                try:
                    outcome = worker.call(task, is_wanted)
                except VerifyError as error:
                    outcome = picklable(error)
            saved = copy.of(self._cwd) / PROBES_FOLDER
            probes = {p.relative_to(saved).as_posix(): p.read_bytes() for p in files_under(saved)}
        return RemoteResult(outcome, probes)


def _run_in(copy: mirror.Mirror, cwd: Path, import_path: list[Path], task: bytes) -> object:
    mirror.enter(copy, cwd)
    sys.path[:0] = (str(copy.of(path)) for path in import_path)
    return pickle.loads(task)()
