"""From a bundled id, a case file or a table of keys to a case. No user's code runs here."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from verify import operations
from verify.checking.case import COMMON_KEYS, Case, read_case
from verify.errors import InputError, within
from verify.io import toml
from verify.operations import catalogue, models


def load(case: str, model: str | None = None, if_it_applies: bool = False) -> Case:
    """`model` stands in place of the case's own, and its path starts at the working directory."""
    path = catalogue.locate(case)
    with within(case):
        table = toml.read_table(path)
        if model is not None:
            operation = toml.field(table, "operation", str)
            if "model" in operations.find(operation).keys:
                table["model"] = str(models.locate(model).absolute())
            elif not if_it_applies:
                raise InputError(f"--model does not apply: {operation} has no cost model")
        found = from_table(case, table, path.parent)
    return replace(found, files=[path, *found.files])


def from_table(name: str, table: Mapping[str, object], folder: Path) -> Case:
    if "operation" not in table:
        known = [key for other in operations.BUILT_IN for key in operations.find(other).keys]
        toml.check_keys(table, (*COMMON_KEYS, *known))
    return read_case(operations.find(toml.field(table, "operation", str)), name, table, folder)
