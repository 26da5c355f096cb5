"""A scan problem, and the keys of its case file."""

import os
from collections.abc import Mapping
from dataclasses import dataclass

from verify.errors import within
from verify.io.sources import Sources
from verify.io.toml import typed
from verify.operations import models
from verify.operations.rowwise import casefile
from verify.operations.rowwise.problem import RowProblem
from verify.operations.scan.families import FAMILIES
from verify.operations.scan.plan.model import Model, read_model

KEYS = (*casefile.KEYS, "model")
NESTED_KEYS = dict.fromkeys(casefile.ARITHMETIC, "arithmetic")


@dataclass(frozen=True, eq=False)
class Scan(RowProblem):
    model: Model | None = None  # If one is named. It changes what runs, and never the truth.


def load(table: Mapping[str, object], sources: Sources) -> Scan:
    model = None
    if (named := table.get("model")) is not None:
        with within("model"):
            name = typed(os.fspath(named) if isinstance(named, os.PathLike) else named, str)
            path = models.locate(name, sources.folder)
            model = read_model(path if models.is_shipped(path) else sources.path(name))
    rows = casefile.read_rows(table, sources, FAMILIES)
    return Scan(**rows.fields(), model=model)
