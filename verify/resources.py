"""Where the package's data and its caches are."""

from pathlib import Path

import platformdirs

PACKAGE = Path(__file__).parent
PROBES_FOLDER = Path("verify-probes")  # In the working directory, for those that fail.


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
