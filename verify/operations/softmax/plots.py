"""A softmax's plan, for a report: its budget, and its tiles."""

from typing import Any

import msgspec

from verify.checking.certificate import Certificate
from verify.checking.protocol.plots import Facts, PlotData
from verify.operations.rowwise.plots import any_order, budget
from verify.operations.softmax.plan.record import SoftmaxPlan


def plot_data(certificate: Certificate[Any]) -> list[PlotData]:
    plan = msgspec.convert(certificate.plan, SoftmaxPlan)
    facts = [
        ("depth", any_order(plan.depth, plan.outer_depth)),
        ("rescales", any_order(plan.rescales, plan.outer_rescales)),
        ("auto on a GPU", plan.kernel),
    ]
    facts += [
        (f"{name} tile", f"{threads} threads of {items} elements")
        for name, (threads, items) in plan.tiles.items()
    ]
    return [*map(budget, certificate.outputs), Facts("Plan", "", facts)]
