"""A scan's plan as a person reads it: in the terminal, and in a report."""

from typing import Any

import msgspec

from verify.checking.certificate import Certificate
from verify.checking.protocol.plots import Bar, Bars, Facts, PlotData
from verify.operations.rowwise.plots import any_order, budget
from verify.operations.scan.plan.planner import ScanPlan
from verify.operations.scan.plan.recipes import RECIPES
from verify.text import columns


def explain(plan: ScanPlan) -> list[str]:
    table = [["kernel", "score (us)", ""]]
    for recipe in RECIPES:
        score = f"{plan.scores[recipe.key]:.6f}" if recipe.key in plan.scores else ""
        why = f"excluded: {plan.excluded[recipe.key]}" if recipe.key in plan.excluded else ""
        table.append([recipe.name, score, why or ("chosen" if recipe.name == plan.kernel else "")])
    if not plan.model:
        return [*columns(table), "", "`verify calibrate scan` makes a model for a GPU."]
    device, digest = plan.model.device, plan.model.sha256
    about = f"Scores are estimates for {device}. The model's hash is {digest}."
    return [*columns(table), "", about]


def plot_data(certificate: Certificate[Any]) -> list[PlotData]:
    plan = msgspec.convert(certificate.plan, ScanPlan)
    names = {recipe.key: recipe.name for recipe in RECIPES}
    found: list[PlotData] = [*map(budget, certificate.outputs)]
    if plan.model:
        bars = [
            Bar(names.get(key, key), score, f"{score:.3g} µs", names.get(key) == plan.kernel)
            for key, score in plan.scores.items()
        ]
        caption = f"Times on {plan.model.device}, as the model {plan.model.name} estimates them."
        found.append(Bars("Scores of the cost model", caption, bars, is_logarithmic=False))
    facts = [
        ("depth", any_order(plan.depth, plan.outer_depth)),
        ("auto on a GPU", f"{plan.kernel}: {plan.reason}"),
    ]
    for why in dict.fromkeys(plan.excluded.values()):
        keys = (key for key, reason in plan.excluded.items() if reason == why)
        facts.append(("excluded", f"{', '.join(names.get(key, key) for key in keys)}: {why}"))
    return [*found, Facts("Plan", "", facts)]
