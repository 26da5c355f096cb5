"""The choice of a kernel before dispatch, as a certificate holds it."""

from msgspec import Struct

from verify.backends.layout import Layout
from verify.operations.scan.plan.model import MARGIN, Model, choose, for_device
from verify.operations.scan.plan.recipes import GENERAL, RECIPES, Operand, Recipe, usual_sweep
from verify.operations.scan.problem import Scan


class ModelUsed(Struct, frozen=True):
    name: str
    sha256: str
    device: str  # The one that it was fitted on.
    is_this_device: bool


class ScanPlan(Struct, frozen=True):
    kernel: str  # What `auto` runs on a GPU.
    threads: int | None  # None for the general kernel.
    reason: str
    scores: dict[str, float]  # Estimates, in microseconds on the model's device.
    excluded: dict[str, str]
    model: ModelUsed | None
    depth: int
    outer_depth: int | None


def model_for(problem: Scan, device: str) -> Model | None:
    """The model that the case names, or this device's. No model covers binary64 sums."""
    return None if problem.arithmetic.is_wide else problem.model or for_device(device)


def refusal(problem: Scan, recipe: Recipe) -> str | None:
    """Why this recipe cannot run on the case's own input, or None if it can."""
    shape = (problem.rows, problem.width, problem.storage.itemsize)
    x, y = (Operand.laid_out(layout, *shape) for layout in (problem.layout, Layout()))
    if recipe == GENERAL:
        return None
    return recipe.refusal(problem.width) or x.refusal("input") or y.refusal("output")


def decide(problem: Scan, device: str) -> ScanPlan:
    model, width, storage = model_for(problem, device), problem.width, problem.storage.name
    refusals = {
        recipe: refusal(problem, recipe) or (model and model.refusal(recipe, width, storage))
        for recipe in RECIPES
    }
    scores, used = dict[Recipe, float](), None
    if model:
        allowed = (recipe for recipe in RECIPES if not refusals[recipe])
        scores = {recipe: model.score(recipe, problem.rows, width, storage) for recipe in allowed}
        chosen = choose(scores)
        used = ModelUsed(model.name, model.sha256, model.device.name, model.device.name == device)
        reason = _scored(chosen, len(scores), used)
    else:
        chosen = usual_sweep(width)
        wide = problem.arithmetic.is_wide
        reason = f"no cost model is for {'float64 sums' if wide else 'this device'}"
    if len(scores) < 2 and (guard := refusal(problem, usual_sweep(width))):
        chosen, reason = GENERAL, f"{guard}; {reason}"
    return ScanPlan(
        chosen.name,
        chosen.threads or None,
        reason,
        {recipe.key: score for recipe, score in scores.items()},
        {recipe.key: why for recipe, why in refusals.items() if why},
        used,
        *problem.depths,
    )


def _scored(chosen: Recipe, count: int, model: ModelUsed) -> str:
    if chosen != GENERAL:
        outcome = "gives it the lowest score"
    else:
        outcome = f"scores no recipe below {MARGIN} of it" if count > 1 else "can score no recipe"
    elsewhere = f" (it was named, but it was fitted on {model.device}, and NOT ON THIS DEVICE)"
    return f"the model {model.name} {outcome}" + ("" if model.is_this_device else elsewhere)
