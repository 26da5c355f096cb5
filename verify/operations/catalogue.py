"""The bundled cases. Listing them imports nothing heavy."""

import os
from collections.abc import Sequence
from pathlib import Path

from verify.errors import unknown, within
from verify.io.paths import located
from verify.io.toml import Header, read_header, read_table, with_keys
from verify.resources import data_folder


def bundled() -> dict[str, Path]:
    return {path.stem: path for path in sorted(data_folder("fixtures").glob("*.toml"))}


def descriptions() -> dict[str, str]:
    return {name: read_header(path).description for name, path in bundled().items()}


def header(case: str) -> Header:
    path = locate(case)
    with within(case):
        return read_header(path)


def table(case: str, changes: Sequence[str] = ()) -> dict[str, object]:
    """Its keys, not yet checked, with those that the command line sets."""
    path = locate(case)
    with within(case):
        return with_keys(read_table(path), changes)


def runs_reference(case: str) -> bool:
    """Whether loading it would run the code of a reference."""
    return table(case).get("operation") == "reference"


def locate(case: str) -> Path:
    """The file of a bundled id, or the path that was given."""
    cases, path = bundled(), located(case)
    if case in cases:
        return cases[case]
    if path.suffix or len(path.parts) > 1 or os.path.lexists(case):
        return path
    raise unknown("case", case, [*cases, *(file.name for file in Path().glob("*.toml"))])
