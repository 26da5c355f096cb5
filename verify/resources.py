"""Where the package's data and its caches are, and how a file is replaced safely."""

import functools
import hashlib
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

PACKAGE = Path(__file__).parent
PROBES_FOLDER = Path("verify-probes")  # Failing probes are saved here, in the working directory.


def data_folder(name: str) -> Path:
    """`kernels` or `fixtures`: inside the package in a wheel, beside it in a checkout."""
    packaged = PACKAGE / "data" / name
    return packaged if packaged.is_dir() else PACKAGE.parent / name


def own_source(path: Path) -> bytes:
    """One of verify's text files, the same whatever line ends a checkout gave it."""
    return path.read_bytes().replace(b"\r\n", b"\n")


def cache_folder(name: str) -> Path:
    """A folder for compiled code or references, which can be deleted at any time."""
    return platformdirs.user_cache_path("verify-numerics") / name


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a draft to write, and then rename it, so that `path` is replaced whole or not at all.

    A symbolic link is followed. Any other file that `path` was a hard link to is left alone.
    """
    target = path.resolve()
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        draft = Path(scratch, f"draft{path.suffix}")
        yield draft
        draft.replace(target)


@functools.cache
def code_hash() -> str:
    """Hash verify's sources, models and bundled cases, alike in a wheel and in a checkout."""
    state = hashlib.sha256()
    kernels, fixtures = data_folder("kernels"), data_folder("fixtures")
    trees = [(PACKAGE, "*.py"), (PACKAGE, "*.json"), (kernels, "*.cu*")]
    for root, pattern in [*trees, (fixtures, "*.toml"), (fixtures, "*.py")]:
        for path in sorted(root.rglob(pattern)):
            # A wheel keeps the other two folders in the package's `data/`.
            if not (name := path.relative_to(root).as_posix()).startswith("data/"):
                state.update(f"{hashlib.sha256(own_source(path)).hexdigest()} {name}\n".encode())
    return state.hexdigest()
