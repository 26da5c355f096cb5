"""From a bundled id, a case file or a table of keys to a case.

Loading a case that names a `reference` runs that code. No other user's code runs here.
"""

import pkgutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from verify import operations
from verify.checking.case import Case, read_case
from verify.errors import InputError, unknown, within
from verify.io.keys import convert
from verify.io.toml import Header
from verify.operations import catalogue, models

_KERNELBENCH = "verify.operations.reference.kernelbench.operation:OPERATION"


def load(
    case: str, model: str | None = None, if_it_applies: bool = False, changes: Sequence[str] = ()
) -> Case:
    """`model` stands in place of the case's own, and its path starts at the working directory."""
    path, table = catalogue.locate(case), catalogue.table(case, changes)
    with within(case):
        if model is not None:
            operation = convert(table, Header).operation
            if "model" in operations.find(operation).keys.__struct_fields__:
                table["model"] = str(models.locate(model).absolute())
            elif not if_it_applies:
                raise InputError(f"--model does not apply: {operation} has no cost model")
        found = from_table(case, table, path.parent)
    notes = [*found.notes, *(f"--set {change}" for change in changes)]
    return replace(found, files=[path, *found.files], notes=notes)


def from_table(name: str, table: Mapping[str, object], folder: Path) -> Case:
    if "operation" not in table:  # It may be misspelt.
        kinds = (operations.find(other).keys for other in operations.BUILT_IN)
        known = dict.fromkeys(key for kind in kinds for key in kind.__struct_fields__)
        if extra := [key for key in table if key not in known]:
            raise unknown("key", extra[0], known)
    operation = operations.find(convert(table, Header).operation)
    if operation.name == "reference" and str(table.get("reference")).endswith(".py"):
        operation = pkgutil.resolve_name(_KERNELBENCH)
    return read_case(operation, name, table, folder)
