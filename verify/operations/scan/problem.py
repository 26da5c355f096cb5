"""A scan problem, and the keys of its case file."""

from dataclasses import dataclass

from verify.errors import within
from verify.io.sources import Sources
from verify.operations import models
from verify.operations.rowwise import casefile
from verify.operations.rowwise.problem import RowProblem
from verify.operations.scan.families import FAMILIES
from verify.operations.scan.plan.model import Model, read_model


class ScanKeys(casefile.RowKeys):
    model: str | None = None


@dataclass(frozen=True, eq=False)
class Scan(RowProblem):
    model: Model | None = None  # If one is named. It changes what runs, and never the truth.


def load(keys: ScanKeys, sources: Sources) -> Scan:
    model = None
    if keys.model is not None:
        with within("model"):
            path = models.locate(keys.model, sources.folder)
            model = read_model(path if models.is_shipped(path) else sources.path(keys.model))
    return Scan(**casefile.read_rows(keys, sources, FAMILIES).fields(), model=model)
