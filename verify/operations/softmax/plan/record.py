"""A softmax's plan, as a certificate holds it and as a person reads it."""

from typing import Any

import msgspec
from msgspec import Struct

from verify.backends.layout import Layout
from verify.checking.certificate import Certificate
from verify.checking.protocol.plots import Facts, PlotData
from verify.operations.rowwise.plots import any_order, budget
from verify.operations.softmax.plan.tiles import MOST_BLOCKS, PACK, tile_for
from verify.operations.softmax.plan.variants import FALLBACK, VARIANTS
from verify.operations.softmax.problem import Softmax
from verify.text import columns, counted


class SoftmaxPlan(Struct, frozen=True):
    kernel: str  # What `auto` runs on a GPU with clusters.
    tiles: dict[str, tuple[int, int]]  # Threads, and the elements of each.
    depth: int
    outer_depth: int | None
    rescales: int
    outer_rescales: int | None


def decide(problem: Softmax) -> SoftmaxPlan:
    rows, width, (passing, outer) = problem.rows, problem.width, problem.orders
    is_packed = problem.layout == Layout() and not width % PACK
    tiles = {
        name: tile_for(name, rows, width, problem.arithmetic.is_wide, is_packed)
        for name, variant in VARIANTS.items()
        if variant.pilot == name
    }
    return SoftmaxPlan(
        "cluster" if tiles["cluster"].count(width) <= MOST_BLOCKS else FALLBACK,
        {name: (tile.threads, PACK * tile.packs) for name, tile in tiles.items()},
        *problem.depths,
        passing.rescales,
        outer.rescales if outer and outer.rescales != passing.rescales else None,
    )


def claims(problem: Softmax) -> str:
    rescales = counted(problem.orders[0][1], "rescale")
    if problem.rescales is None:
        rescales += " to pass, and one at each addition to fail"
    return f"{problem.depths.describe()}; {rescales}; exp within {problem.exp_ulps} ulps"


def explain(plan: SoftmaxPlan, width: int) -> list[str]:
    table = [["kernel", "threads", "elements each", "tiles a row", ""]]
    for name, (threads, items) in plan.tiles.items():
        count, mark = -(-width // (threads * items)), "auto" if name == plan.kernel else ""
        table.append([name, str(threads), str(items), f"{count:,}", mark])
    return columns(table)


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
