"""What a graph does with its inputs, as far as that says which other inputs make sense."""

import functools
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping

import numpy as np

from verify.backends.cpu import Cpu
from verify.graph import interpreter, recurrences
from verify.graph.nodes import FUNCTIONS, PRODUCTS, Graph, Node
from verify.graph.rounding import Declared
from verify.numerics.arrays import Floats

MASKED = 1e4  # Numbers at or below minus this are masks.
_MOVES = ("view", "update", "cast", "negate")
POLES = {"log", "log1p", "sqrt", "divisor"}
_KEEP_SIGNS = (*PRODUCTS, "add", "multiply", "divide", "maximum", "max", "sum", "cumsum")
LARGEST_EPSILON = 1e-3  # Of the constants that are added, or clamped to.
_SATURATED = 40
_MOST_LOGITS = 1 << 22
_STEP_COST = 4000  # A node costs about as much as so many elements do.


def work(graph: Graph) -> int:
    """In proportion to the time that a check takes."""
    return sum(_STEP_COST + (n.size if n.primitive != "view" else 0) for n in graph.nodes)


class Uses:
    def __init__(self, graph: Graph, returned: int) -> None:
        """The first `returned` outputs are not gradients."""
        self.graph, self._is_data = graph, graph.from_inputs()
        nodes = graph.nodes
        self.inputs = {n.options[0]: at for at, n in enumerate(nodes) if n.primitive == "input"}
        self._forward = graph.needed(graph.outputs[:returned])
        self._users = defaultdict[int, list[int]](list)
        for number in self._forward:
            for operand in nodes[number].operands:
                self._users[operand].append(number)

    def steps_of(self, *primitives: str) -> list[Node]:
        """Those that work on data, outside the gradients."""
        return [self.graph.nodes[at] for at in self.places_of(*primitives)]

    def places_of(self, *primitives: str) -> list[int]:
        places = (at for at in self._forward if at in self._is_data)
        return [at for at in places if self.graph.nodes[at].primitive in primitives]

    def source(self, number: int) -> int:
        return self.graph.behind(number, "view", "cast", "negate")

    def numbers(self, nodes: Iterable[Node]) -> dict[int, float]:
        """The constants of one element among their operands: the size of each, by its node."""
        sources = {self.source(own) for node in nodes for own in node.operands} - self._is_data
        found = {at: self.graph.data[at] for at in sources if at in self.graph.data}
        return {at: abs(own.item()) for at, own in found.items() if own.size == 1}

    def inputs_behind(self, numbers: Iterable[int]) -> set[str]:
        needed = set(self.graph.needed(numbers))
        return {name for name, number in self.inputs.items() if number in needed}

    def first_uses(self, name: str) -> set[str]:
        return self.uses_of(self.inputs[name])

    def uses_of(self, start: int, *passed: str) -> set[str]:
        """The primitives that take a node, behind those, moves, and steps with constants alone."""
        found, seen = set[str](), {start}
        pending = list(seen)
        while pending:
            for user in self._users[number := pending.pop()]:
                primitive, operands, *_ = self.graph.nodes[user]
                is_alone = self._is_data.intersection(operands) == {number}
                if primitive == "divide" and operands[1] == number:
                    found.add("divisor")
                elif primitive == "multiply" and operands[0] == operands[1]:
                    found.add("square")
                elif primitive in (*_MOVES, "where", "gather", *passed) or (
                    is_alone and primitive in ("add", "multiply", "divide", "maximum")
                ):
                    pending += {user} - seen
                    seen.add(user)
                else:
                    found.add(primitive)
        return found

    def needs_its_sign(self, name: str, is_negative: bool) -> bool:
        """Whether its sign reaches a log, a root or a divisor, or an exp as a log gate's does."""
        found = self.uses_of(self.inputs[name], *_KEEP_SIGNS)
        return bool(found & POLES) or (is_negative and "exp" in found)

    @functools.cached_property
    def _comparisons(self) -> list[Node]:
        """Those at which a kernel may break an exact tie in its own way."""
        kinds = ("less", "equal", "is_max", "argsort", "floor", "rint")
        nodes = (self.graph.nodes[number] for number in sorted(self._is_data))
        return [
            n for n in nodes if n.primitive in kinds and math.inf not in self.numbers([n]).values()
        ]

    @property
    def has_steps(self) -> bool:
        return bool(self._comparisons)

    @property
    def has_ties_at_zero(self) -> bool:
        """Whether it may. A comparison with another constant has none."""
        limits = (own.primitive == "less" and self.numbers([own]) for own in self._comparisons)
        return not all(own and all(own.values()) for own in limits)

    def terms_above(self, least: int) -> int:
        """Of the longest sum or dot product, if it has more than that. Otherwise 0.

        It is 0 too if one such sum feeds another. Kernels take a variance by running means, which
        round even at a zero. And it is 0 beside any other product, which spreads a few numbers over
        many terms.
        """
        nodes = self.graph.nodes
        if any(n.primitive != "matmul" or n.shape[-2:] != (1, 1) for n in self.steps_of(*PRODUCTS)):
            return 0
        sums = self.places_of("sum", "matmul")
        terms = {at: nodes[nodes[at].operands[0]].size // nodes[at].size for at in sums}
        long = {at: count for at, count in terms.items() if count > least}
        is_nested = long.keys() & self.graph.needed(nodes[at].operands[0] for at in long)
        return 0 if is_nested else max(long.values(), default=0)

    @property
    def shows_drift(self) -> bool:
        """Whether it has sums, and no order that equal elements would leave open."""
        is_ranked = any(node.primitive in ("is_max", "argsort") for node in self._comparisons)
        return bool(self.steps_of("sum", "matmul")) and not is_ranked

    @functools.cached_property
    def thresholds(self) -> list[float]:
        return sorted(self.numbers(self._comparisons).values())

    @functools.cached_property
    def is_recurrent(self) -> bool:
        """Kernels take these by logarithms and chunks, which need gates of the usual size."""
        return any(recurrences.units(self.graph, Declared()))

    @functools.cached_property
    def has_gates(self) -> bool:
        """Whether it is a recurrence, and more than a running sum.

        Something is done to a sum of data, then, other than to add to it, clamp it or scale it.
        """
        sums = set[int]()
        for at in self._forward if self.is_recurrent else ():
            primitive, operands, *_ = self.graph.nodes[at]
            is_mixed = len(operands) > 1 and self._is_data.issuperset(operands[:2])
            if sums.intersection(operands):
                is_product = primitive in ("multiply", *PRODUCTS) and is_mixed
                is_quotient = primitive == "divide" and operands[1] in self._is_data
                if is_product or is_quotient or primitive in FUNCTIONS:
                    return True
                sums.add(at)
            elif primitive in ("cumsum", "sum") or (primitive == "add" and is_mixed):
                sums |= {at} & self._is_data
        return False

    @functools.cached_property
    def has_epsilon(self) -> bool:
        constants = self.numbers(self.steps_of("add", "maximum")).values()
        return bool(self.steps_of("sqrt")) or any(0 < own <= LARGEST_EPSILON for own in constants)

    @functools.cached_property
    def reduced_lengths(self) -> set[int]:
        """Of the axes along which elements meet. Any other axis is like a batch."""
        nodes, found = self.graph.nodes, set[int]()
        for node in self.steps_of("sum", "max", "cumsum"):
            found.update(nodes[node.operands[0]].shape[axis] for axis in node.options)
        for node in self.steps_of("matmul", "sort", "argsort"):
            found.add(nodes[node.operands[0]].shape[-1])
        for node in self.steps_of("convolution"):
            found.update(nodes[node.operands[0]].shape[1:])
        return found

    @property
    def most_terms(self) -> int:
        """Of any sum or product of matrices, among the gradients too."""
        nodes = self.graph.nodes
        sums = (nodes[n.operands[0]].size // n.size for n in nodes if n.primitive == "sum")
        inner = (nodes[n.operands[0]].shape[-1] for n in nodes if n.primitive == "matmul")
        return max((*sums, *inner), default=1)

    @functools.cached_property
    def lengths(self) -> set[int]:
        return {length for node in self.graph.nodes for length in node.shape}

    @functools.cached_property
    def _logits(self) -> int | None:
        """What the first softmax takes: a node whose maximum is subtracted before an exp."""
        found = (self._unshifted(node) for node in self.steps_of("exp"))
        return next((x for x in found if x is not None), None)

    def _unshifted(self, exp: Node) -> int | None:
        nodes = self.graph.nodes
        if (total := nodes[self.source(exp.operands[0])]).primitive != "add":
            return None
        x, top = total.operands[0], nodes[self.source(total.operands[1])]
        is_shifted = top.primitive in ("shift", "max") and math.prod(nodes[x].shape[-1:]) > 1
        return x if is_shifted else None

    def saturates(self) -> bool:
        """Whether an activation gets so large a number that its exp, or exp's square, overflows."""
        steps = [n for n in self.steps_of("sigmoid", "tanh", "exp") if self._unshifted(n) is None]
        operands = self.evaluated([node.operands[0] for node in steps], {})
        return any(((np.abs(x) > _SATURATED) & (np.abs(x) < MASKED)).any() for x in operands)

    @functools.cached_property
    def behind_logits(self) -> set[str]:
        return self.inputs_behind([] if self._logits is None else [self._logits])

    def is_factor(self, name: str) -> bool:
        """Whether it goes only into products or a softmax, where signs can mean nothing."""
        found = self.first_uses(name)
        is_logits = name in self.behind_logits and "max" in found
        return bool(found) and (is_logits or found <= set(PRODUCTS))

    def takes_both_signs(self, name: str) -> bool:
        """Whether it goes into attention, a softmax, an activation, a maximum or a norm."""
        found = self.first_uses(name)
        is_normed = self.steps_of("sqrt") and found & {"square", "sum"}
        is_attended = self.behind_logits and self.is_factor(name)
        is_activated = self._alone_into(name, self.steps_of("erf", "tanh", "sigmoid"))
        kinks = self.steps_of("abs") + [
            own for own in self.steps_of("maximum", "less") if 0 in self.numbers([own]).values()
        ]
        is_kinked = any(self.inputs[name] in map(self.source, own.operands) for own in kinks)
        return bool(is_attended or is_normed or is_activated or is_kinked or found == {"max"})

    def levels_off(self, name: str) -> bool:
        """Whether it goes into an activation or a clamp, where an extreme takes its own path."""
        clamps = [own for own in self.steps_of("maximum") if any(self.numbers([own]).values())]
        return self._alone_into(name, self.steps_of("erf", "tanh", "sigmoid", "log1p") + clamps)

    def _alone_into(self, name: str, steps: list[Node]) -> bool:
        behind = ({*self.graph.needed(own.operands)} & {*self.inputs.values()} for own in steps)
        return {self.inputs[name]} in behind

    @property
    def is_measurable(self) -> bool:
        """Whether there are logits, and so few that `lead` is cheap."""
        return self._logits is not None and self.graph.nodes[self._logits].size <= _MOST_LOGITS

    @property
    def keys(self) -> int:
        """The length of the softmax's rows."""
        assert self._logits is not None
        return self.graph.nodes[self._logits].shape[-1]

    def lead(self, values: Mapping[str, Floats]) -> float:
        """How far a typical row's largest logit is above its mean, if inputs took these values."""
        assert self._logits is not None
        (logits,) = self.evaluated([self._logits], values)
        rows = np.ma.masked_array(logits, ~(np.abs(logits) < MASKED))
        leads = np.ma.compressed(rows.max(-1) - rows.mean(-1))
        return float(np.median(leads)) if leads.size else 0.0

    def has_tied_maxima(self, primitive: str) -> bool:
        """Kernels differ in which of two equal maxima gets the gradient or the index.

        The primitive is `is_max`, which steers only gradients, or `argsort`.
        """
        steps = [node for node in self._comparisons if node.primitive == primitive]
        for node, x in zip(steps, self.evaluated([n.operands[0] for n in steps], {}), strict=True):
            axes = node.options if node.primitive == "is_max" else (-1,)
            is_top = (x == x.max(axes, keepdims=True)) & (x != 0) & (np.abs(x) < MASKED)
            if (is_top.sum(axes) > 1).any():
                return True
        return False

    def evaluated(self, numbers: list[int], values: Mapping[str, Floats]) -> list[Floats]:
        data = self.graph.data | {self.inputs[name]: own for name, own in values.items()}
        graph = Graph(self.graph.nodes, data, numbers)
        return [value.high for value in interpreter.enclose(graph, Cpu())] if numbers else []
