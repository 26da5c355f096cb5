"""Tells a user's own modules from installed libraries, and imports them from source."""

import functools
import os
import site
import sys
from collections.abc import Mapping
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from typing import Any

from verify.resources import PACKAGE, data_folder


@functools.cache
def _installed() -> list[Path]:
    python = [Path(os.__file__).parent, *site.getsitepackages(), site.getusersitepackages()]
    ours = [PACKAGE, data_folder("kernels"), data_folder("fixtures")]
    return [Path(str(folder)).resolve() for folder in (*python, *ours)]


def is_users(path: Path) -> bool:
    return not any(map(path.resolve().is_relative_to, _installed()))


def users_import_path() -> list[Path]:
    """The user's folders on `sys.path`, in order. Spack and Nix put libraries there too."""
    folders = (Path(entry).resolve() for entry in sys.path)
    return [f for f in folders if is_users(f) and f.name not in ("site-packages", "dist-packages")]


class _FromSource(SourceFileLoader):
    def path_stats(self, path: str) -> Mapping[str, Any]:
        raise OSError  # Without these, bytecode is neither read nor written.


class _Finder(PathFinder):
    @classmethod
    def find_spec(cls, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = super().find_spec(fullname, path, target)
        if spec and type(spec.loader) is SourceFileLoader and is_users(Path(spec.loader.path)):
            spec.loader = _FromSource(fullname, spec.loader.path)
        return spec


def import_from_source() -> None:
    """Ignore the cached bytecode of the user's modules, for the rest of this process.

    Python would run stale bytecode after an edit in the same second that keeps the file's size.
    """
    sys.meta_path[:] = [_Finder if finder is PathFinder else finder for finder in sys.meta_path]
