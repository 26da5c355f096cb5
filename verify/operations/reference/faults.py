"""Wrong computations that are made from a graph: in other arithmetic, or with a step changed."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from verify.graph import recurrences
from verify.graph.nodes import PRODUCTS, Graph, Node
from verify.graph.rounding import Declared
from verify.graph.rules.functions import CANCELLING
from verify.numerics.arrays import Floats, host
from verify.numerics.formats import BFLOAT16, FLOAT16, FLOAT32, TF32
from verify.operations.reference.probes.uses import LARGEST_EPSILON, Uses

_SUMS = {"sum", "cumsum", "scatter_add", *PRODUCTS}
_FAST = {"exp", "expm1", "log", "log1p", "tanh", "sin", "cos"}
_SHORT = (FLOAT16, BFLOAT16)


class Coarser(NamedTuple):
    name: str
    declared: Declared
    remedy: str = ""

    @property
    def cause(self) -> str:
        return f"{self.name} (if that is meant, {self.remedy})" if self.remedy else self.name


def coarser_arithmetic(graph: Graph, declared: Declared) -> Iterator[Coarser]:
    """Those that would change nothing are left out."""
    steps = {n.primitive for n in graph.nodes if n.format == FLOAT32.name} - {"input", "cast"}
    has_products = steps.intersection(PRODUCTS) or any(recurrences.units(graph, declared))
    if has_products and not declared.matmul:
        remedy, cut = 'declare matmul = "tf32"', declared._replace(matmul=TF32)
        yield Coarser("TF32 products", cut._replace(cuts=False), remedy)
        yield Coarser("TF32 products, with truncated operands", cut, remedy)
    if steps & _FAST and not declared.fast_math:
        fast = declared._replace(fast_math=True)
        yield Coarser("a fast exp, log, tanh or sine", fast, "declare fast_math = true")
        if steps & CANCELLING:
            yield Coarser(
                "a formula that cancels near zero",
                declared._replace(cancels=True),
                "write it so in the reference, as log(1 + x), exp(x) - 1 or 2 sigmoid(2x) - 1",
            )
    # A kernel that is handed one 16-bit type does not turn to the other.
    formats = {node.format for node in graph.nodes}
    for kind in [kind for kind in _SHORT if kind.name in formats] or _SHORT:
        if steps & _SUMS and not declared.accumulate:
            yield Coarser(f"16-bit sums, as in {kind.name}", declared._replace(accumulate=kind))
        if steps - _SUMS:
            name = f"16-bit arithmetic where the reference has float32, as in {kind.name}"
            yield Coarser(name, declared._replace(working=kind))


def without_last_casts(graph: Graph) -> Graph:
    """So that a trial run's outputs can be rounded once, and really."""
    nodes = list(graph.nodes)
    for number in (graph.behind(output, "view") for output in graph.outputs):
        if nodes[number].primitive == "cast":
            nodes[number] = nodes[number]._replace(format="float64")
    return graph._replace(nodes=nodes)


def mutants(graph: Graph, returned: int) -> Iterator[tuple[str, Graph]]:
    """The first `returned` outputs are not gradients. Faults that have no place are left out."""
    uses = Uses(graph, returned)
    factors = uses.numbers(uses.steps_of("multiply", "divide"))
    divisors = uses.numbers(uses.steps_of("divide"))
    counts = {at for at, value in divisors.items() if value in uses.reduced_lengths}
    scales = {at for at, value in factors.items() if at not in counts and value not in (0, 1, 2)}
    added = uses.numbers(uses.steps_of("add", "maximum"))
    epsilons = {at for at, value in added.items() if 0 < value <= LARGEST_EPSILON}
    conditions = {uses.source(node.operands[0]) for node in uses.steps_of("where")}
    masks = {
        at for at in conditions & graph.data.keys() if sum(n > 1 for n in graph.nodes[at].shape) > 1
    }
    changes: list[tuple[str, set[int], Callable[[Floats], Floats]]] = [
        ("n - 1 for n", counts, lambda x: x - 1),
        ("an epsilon ten times too small", epsilons, lambda x: x / 10),
        ("a scale off by 1/128", set(sorted(scales)[:1]), lambda x: x * (1 + 1 / 128)),
        ("a mask off by one", masks, lambda x: np.concatenate([x[..., :1], x[..., :-1]], -1)),
    ]
    for name, numbers, change in changes:
        if numbers:
            changed = {at: np.asarray(change(host(graph.data[at]))) for at in numbers}
            yield name, graph._replace(data=graph.data | changed)
    if rounded := uses.steps_of("rint"):
        nodes = [n._replace(primitive="floor") if n in rounded else n for n in graph.nodes]
        yield "floor for round", graph._replace(nodes=nodes)
    if sums := uses.steps_of("sum", "matmul"):
        yield "a sum's last term left out", _without_last_term(graph, graph.nodes.index(sums[0]))


def _without_last_term(graph: Graph, number: int) -> Graph:
    """Two new nodes go before that one: a mask, and the first operand under it."""
    node = graph.nodes[number]
    shape = graph.nodes[node.operands[0]].shape
    axis = node.options[-1] if node.primitive == "sum" else len(shape) - 1
    mask = np.ones([n if at == axis else 1 for at, n in enumerate(shape)])
    mask.flat[-1] = 0

    def moved(old: int) -> int:
        return old if old < number else old + 2

    later = [own._replace(operands=tuple(map(moved, own.operands))) for own in graph.nodes[number:]]
    later[0] = node._replace(operands=(number + 1, *node.operands[1:]))
    masked = Node("multiply", (node.operands[0], number), shape, node.format)
    nodes = [*graph.nodes[:number], Node("constant", (), mask.shape), masked, *later]
    data = {moved(at): values for at, values in graph.data.items()} | {number: mask}
    return Graph(nodes, data, list(map(moved, graph.outputs)))
