"""Translates paths on a cluster's worker, where the user's files are copied below one folder.

The user's `/data/x.npy` is `ROOT/data/x.npy` there. Off a cluster, paths are left as they are.
"""

import os
from pathlib import Path
from typing import NamedTuple


class Mirror(NamedTuple):
    root: Path
    home: str  # The user's home folder, as it is named on the user's machine.

    def of(self, absolute: Path) -> Path:
        return self.root.joinpath(*absolute.parts[1:])


_entered: list[Mirror] = []


def enter(mirror: Mirror, folder: Path) -> None:
    """Use the mirror for the rest of this process. `folder` is the user's working directory."""
    _entered.append(mirror)
    os.chdir(mirror.of(folder))


def here(name: "str | os.PathLike[str]") -> Path:
    """Where a path that a user wrote leads in this process."""
    path = Path(name)
    if _entered and path.parts[:1] == ("~",):
        path = Path(_entered[-1].home, *path.parts[1:])
    path = Path(os.path.expanduser(path))  # noqa: PTH111 (it never raises)
    if _entered and path.is_absolute() and not path.is_relative_to(_entered[-1].root):
        return _entered[-1].of(path)
    return path


def is_entered() -> bool:
    return bool(_entered)


def is_outside(path: Path) -> bool:
    """Whether this is a worker's own file, and not a copy of the user's."""
    return bool(_entered) and not path.resolve().is_relative_to(_entered[-1].root)


def at_home(text: object) -> str:
    """The text with each mirrored path spelled as on the user's machine."""
    return str(text).replace(str(_entered[-1].root), "") if _entered else str(text)
