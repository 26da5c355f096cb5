"""Finds a cost model by its name or its path, and the operation that it is for."""

import json
import os
from pathlib import Path
from typing import Any

from verify import limits, operations
from verify.checking.protocol.kernels import Models
from verify.errors import InputError, unknown, within
from verify.io.paths import located
from verify.resources import PACKAGE


def of(operation: str) -> Models:
    if (found := operations.find(operation).models) is None:
        raise InputError(f"{operation} has no cost model")
    return found


def _shipped() -> dict[str, Path]:
    each = (operations.find(name).models for name in operations.BUILT_IN)
    return {name: file for own in each if own for name, file in own.shipped().items()}


def is_shipped(path: Path) -> bool:
    return path.is_relative_to(PACKAGE)


def locate(model: str, folder: Path = Path()) -> Path:
    """The file of a shipped model, or the path that was given."""
    if "\0" in model:
        raise InputError(f"{model!r} is not the name of a file")
    path = folder / located(model)
    if Path(model).suffix or len(Path(model).parts) > 1:
        return path
    shipped = _shipped()
    if model in shipped or (model and os.path.lexists(path)):
        return shipped.get(model, path)
    raise unknown("model", model, shipped)


def read_table(path: Path) -> dict[str, Any]:
    with within(path):
        limits.require(path.stat().st_size, limits.MODEL_BYTES, "bytes in a cost model")
        try:
            table = json.loads(path.read_bytes())
        except (ValueError, RecursionError) as error:
            raise InputError(f"a cost model is JSON, and this is not: {error}") from None
        if not isinstance(table, dict) or not {"format", "operation", "sha256"} <= table.keys():
            raise InputError("not a cost model, as `verify calibrate` writes")
    return table
