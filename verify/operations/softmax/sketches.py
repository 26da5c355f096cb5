"""A softmax's plan, for a report: its budget, and its tiles."""

from typing import Any

import msgspec

from verify.certificate import Certificate
from verify.operations.rowwise.sketches import budget, leeway
from verify.operations.softmax.plan.record import SoftmaxPlan
from verify.sketches import Facts, Sketch


def sketches(certificate: Certificate[Any]) -> list[Sketch]:
    plan = msgspec.convert(certificate.plan, SoftmaxPlan)
    facts = [
        ("depth", leeway(plan.depth, plan.outer_depth)),
        ("rescales", leeway(plan.rescales, plan.outer_rescales)),
        ("auto on a GPU", plan.kernel),
    ]
    facts += [
        (f"{name} tile", f"{threads} threads of {items} elements")
        for name, (threads, items) in plan.tiles.items()
    ]
    return [*map(budget, certificate.outputs), Facts("Plan", "", facts)]
