"""Some of the user's files, with every folder and link on the way to them."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from verify.errors import InputError, within
from verify.io.mirror import Mirror


@dataclass
class Tree:
    """Each is kept by its real place, so a path leads to the same file in the copy."""

    folders: set[Path] = field(default_factory=set)
    links: dict[Path, Path] = field(default_factory=dict)
    files: dict[Path, bytes] = field(default_factory=dict)

    def add(self, paths: Iterable[Path]) -> None:
        """A folder comes without what it holds. Paths that lead to nothing are left out."""
        for path in paths:
            if os.path.isdir(path):  # noqa: PTH112 (it never raises)
                with within(path):
                    self.folders.add(self._walk(path.absolute()))
            elif os.path.isfile(path):  # noqa: PTH113 (it never raises)
                with within(path):
                    if (real := self._walk(path.absolute())) not in self.files:
                        self.files[real] = real.read_bytes()

    def _walk(self, path: Path) -> Path:
        place = Path(path.anchor)
        for part in path.parts[1:]:
            self.folders.add(place)
            if part == ".." and place == place.parent:
                raise InputError("its '..' leads above the root, so it cannot be sent")
            step = place / part
            place = step.resolve()
            if step.is_symlink():
                self.links[step] = place
        self.folders.add(place.parent)
        return place

    def plant(self, mirror: Mirror) -> None:
        for folder in self.folders:
            mirror.of(folder).mkdir(parents=True, exist_ok=True)
        for path, content in self.files.items():
            mirror.of(path).write_bytes(content)
        for path, target in self.links.items():
            mirror.of(path).symlink_to(mirror.of(target))
