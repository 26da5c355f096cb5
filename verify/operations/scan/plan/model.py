"""A frozen cost model: its file, and its scores. docs/cost-model.md has the formulas."""

import functools
import json
import math
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from verify.errors import InputError, within
from verify.operations import models
from verify.operations.scan.plan.recipes import BY_NAME, GENERAL, GROUP, Recipe
from verify.replay.files import sealed

FORMAT = 1
MARGIN = 0.95  # A recipe must score below this share of the general kernel's score.
ITEMSIZES = {"float16": 2, "bfloat16": 2, "float32": 4}
TERMS = {"general": 3, "cub": 4, "sweep": 5}  # The coefficients in each family's formula.

Count = Annotated[int, Meta(ge=1, le=1 << 31)]


class Device(Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    multiprocessors: Count


class Time(Struct, frozen=True, array_like=True):
    rows: Count
    width: Count
    storage: str
    recipe: str
    microseconds: Annotated[float, Meta(ge=1e-6, le=1e12)]


class Model(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    format: int = FORMAT
    operation: str = "scan"
    name: str
    source: str  # Where its times came from.
    device: Device
    # By storage type and build, the blocks that a multiprocessor holds. 0 if it spills registers
    # or cannot be launched.
    resident: dict[str, dict[str, Annotated[int, Meta(ge=0, le=1 << 31)]]]
    coefficients: dict[str, list[Annotated[float, Meta(ge=0, le=1e12)]]]  # By family.
    times: list[Time]
    sha256: str = ""

    def blocks(self, recipe: Recipe, width: int, storage: str) -> int | None:
        return self.resident.get(storage, {}).get(str(recipe.build(width)))

    def refusal(self, recipe: Recipe, width: int, storage: str) -> str | None:
        """Why a recipe has no score."""
        if recipe == GENERAL:
            return None
        blocks = self.blocks(recipe, width, storage)
        if blocks is None or recipe.family not in self.coefficients:
            return "the model has no figures for it"
        return None if blocks else "it spills registers, or cannot be launched"

    def features(self, recipe: Recipe, rows: int, width: int, storage: str) -> list[float]:
        processors, blocks = self.device.multiprocessors, self.blocks(recipe, width, storage)
        traffic = 2 * ITEMSIZES[storage] * rows * width / (processors << 20)
        if recipe == GENERAL:
            return [1, traffic, -(-rows // processors) * width]
        assert blocks
        waves, warps = -(-rows // (processors * blocks)), -(-recipe.threads // 32)
        steps = waves * -(-width // (GROUP * recipe.threads))
        return [1, traffic, GROUP * steps, steps * warps, waves * warps][: TERMS[recipe.family]]

    def score(self, recipe: Recipe, rows: int, width: int, storage: str) -> float:
        """An estimate of its microseconds."""
        features = self.features(recipe, rows, width, storage)
        return math.fsum(
            c * f for c, f in zip(self.coefficients[recipe.family], features, strict=True)
        )

    def frozen(self) -> bytes:
        """The bytes of its file, whose last field is the hash of the others."""
        table = msgspec.to_builtins(self)
        del table["sha256"]
        return sealed(table)


def choose(scores: dict[Recipe, float]) -> Recipe:
    """Pick the kernel. `scores` must be in the order of `RECIPES`, which breaks ties."""
    best = min(scores, key=scores.__getitem__)
    return best if scores[best] < MARGIN * scores[GENERAL] else GENERAL


def read_model(path: Path) -> Model:
    table = models.read_table(path)
    with within(path):
        if table["operation"] != "scan":
            raise InputError("this model is of another operation")
        if table["format"] != FORMAT:
            raise InputError(f"this version reads models of format {FORMAT} only; upgrade verify")
        try:
            model = msgspec.convert(table, Model)
        except msgspec.ValidationError as error:
            raise InputError(f"not a whole cost model: {error}") from None
        if json.loads(model.frozen())["sha256"] != model.sha256:
            raise InputError("it has changed since it was frozen: its sha256 is not its content's")
        _require_sense(model)
    return model


def _require_sense(model: Model) -> None:
    lengths = {family: len(found) for family, found in model.coefficients.items()}
    if "general" not in lengths or not lengths.items() <= TERMS.items():
        raise InputError(f"the families' coefficients must be as many as {TERMS}")
    for rows, width, storage, name, _ in map(msgspec.structs.astuple, model.times):
        recipe = BY_NAME.get(name)
        if not recipe or storage not in ITEMSIZES or model.refusal(recipe, width, storage):
            raise InputError(f"the time of {name} at {rows}x{width} in {storage} cannot be scored")


def shipped() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(__file__).with_name("models").glob("*.json"))}


@functools.cache
def for_device(device: str) -> Model | None:
    """The shipped model that was fitted on this device and can choose `sweep`, if any."""
    each = map(read_model, shipped().values())
    return next((m for m in each if m.device.name == device and "sweep" in m.coefficients), None)
