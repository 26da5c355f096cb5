"""Encloses all of a reference's outputs at once, in as few words as are enough."""

import functools
from types import ModuleType
from typing import Any

import numpy as np

from verify.backends.base import Backend
from verify.backends.cpu import Cpu
from verify.backends.fusion import fused
from verify.graph import factors, interpreter, one_word, recurrences, two_words
from verify.graph.chunks import chunked, room
from verify.graph.nodes import Graph
from verify.graph.rounding import RMS, Declared, Doubts, float_formats
from verify.graph.values import Value, or_zero
from verify.numerics.arrays import WORTH_A_LAUNCH, Floats, beside
from verify.numerics.formats import FLOAT64, TF32, Format
from verify.numerics.outward import UNIT
from verify.operations.reference.trace import Trace
from verify.progress import working

# A ball is narrow enough if its radius is this share of a kernel's expected error.
_NARROW = 1 / 16
# A truth's error is estimated as this share of a trial run's. Its own roundings are at least 2^26
# times as small as that run's.
_ESTIMATE = 2.0**-16
# The elements of all nodes together, up to which a second word is tried if one is not enough.
_AFFORDABLE = {"cpu": 3e8, "cuda": 1e10}
_FEW_STEPS, _LONG = 32, 2000


class Evaluation:
    values: list[Value]

    def __init__(self, trace: Trace, declared: Declared, backend: Backend) -> None:
        graph = trace.graph
        elements = sum(node.size for node in graph.nodes if node.primitive != "view")
        # A long loop over small tensors would spend a GPU's time on launches.
        least = WORTH_A_LAUNCH if len(graph.nodes) > _LONG else backend.least_elements
        is_small = elements < least * len(graph.nodes) // 2
        self.trace, self._declared, self.backend = trace, declared, Cpu() if is_small else backend
        self._runs: dict[tuple[int, bool], list[Floats]] = {}
        self._held: dict[int, Floats] = {}

        kinds = float_formats(graph)
        others = declared.accumulate, declared.matmul, TF32 if declared.fast_math else None
        self.unit = max((kind.unit for kind in (*kinds, *others) if kind), default=0.0)
        has_float64 = FLOAT64 in kinds
        self._enclose(two_words if has_float64 else one_word)
        is_narrow = self._is_narrow()
        if not (is_narrow or has_float64) and elements <= _AFFORDABLE[self.backend.name]:
            self._enclose(two_words)
            is_narrow = self._is_narrow()
        # In two words and a few steps, a ball is wide only at a pole or a tie, and rightly so.
        could_be_loose = self._words is one_word or max(graph.depths()) > _FEW_STEPS
        self.is_estimated = could_be_loose and not is_narrow
        if self.is_estimated:
            self.values = list(map(self._estimated, range(len(self.values))))

    def _enclose(self, words: ModuleType) -> None:
        self._words, self.doubts, count = words, Doubts(), len(self.trace.outputs)
        graph, totals = self.trace.graph, self._denominators()
        self._graph = self._chunked(graph._replace(outputs=[*graph.outputs, *totals.values()]))
        with working("Enclosing the reference"):
            values = interpreter.enclose(
                self._graph, self.backend, self._declared, words, self.doubts
            )
        self.values, self.guards = values[:count], values[count : len(graph.outputs)]
        self.denominators = dict(zip(totals, values[len(graph.outputs) :], strict=True))

    def _denominators(self) -> dict[int, int]:
        """Of each output that is a softmax, unless a recurrence's error may be added to it."""
        graph = self.trace.graph
        outputs = enumerate(graph.outputs[: len(self.trace.outputs)])
        found = {at: total for at, own in outputs if (total := factors.denominator(graph, own))}
        units = recurrences.units(graph, self._declared) if found else []
        return {at: total for at, total in found.items() if not units[at]}

    def _chunked(self, graph: Graph) -> Graph:
        return chunked(graph, room(self.backend) // (1 if self._words is one_word else 4))

    def enclose(self, graph: Graph) -> list[Value]:
        """Another graph, in as many words."""
        return interpreter.enclose(self._chunked(graph), self.backend, self._declared, self._words)

    @functools.cached_property
    def own(self) -> list[Floats]:
        pairs = zip(self.trace.outputs, self.values, strict=True)
        return [beside(np.atleast_1d(output.own), value.high) for output, value in pairs]

    def _is_narrow(self) -> bool:
        """A few balls may span an exact tie. They cannot be narrowed, and no kernel does better."""
        for output, value, own in zip(self.trace.outputs, self.values, self.own, strict=True):
            # Variances overstate deep graphs. A truth of zero leaves the own run's noise.
            *largest, (count, is_loose) = _at_their_own_size(value, own, kind=output.format)
            if count:
                count, is_loose = _wide(value, np.fmax(*largest), kind=output.format)
            if count:
                is_few = bool(self.doubts.steps) and count <= max(value.high.size // 16, 1)
                if not is_few or is_loose:
                    return False
        return True

    def _estimated(self, number: int) -> Value:
        """Where the centre is not finite, it is taken as true if the reference gave the same."""
        value, own = self.values[number], self.own[number]
        with np.errstate(all="ignore"):
            errors = sum(np.abs(self.trial(seed)[number] - value.high) for seed in (0, 2))
            estimate = _ESTIMATE * (errors + UNIT * np.abs(value.high)) + 2.0**-900
            if value.low is None:
                estimate = estimate + 4 * UNIT * np.abs(value.high)
            is_same = (own == value.high) | (np.isnan(own) & np.isnan(value.high))
            estimate = np.where(np.isfinite(value.high), estimate, np.where(is_same, 0.0, np.inf))
        return value._replace(radius=np.fmin(or_zero(value.radius), estimate))

    def trial(
        self, seed: int, declared: Declared | None = None, graph: Graph | None = None
    ) -> list[Floats]:
        """In other arithmetic or of another graph, no comparison is turned on purpose."""
        if declared is not None or graph is not None:
            graph, declared = self._chunked(graph or self.trace.graph), declared or self._declared
            return interpreter.trial(graph, self.backend, declared, Doubts(), seed)
        return self._kept_trial(seed, None)

    def unturned_trial(self, seed: int) -> list[Floats]:
        return self._kept_trial(seed, self._held)

    def _kept_trial(self, seed: int, held: dict[int, Floats] | None) -> list[Floats]:
        if (key := (seed, held is None)) not in self._runs:
            how = self.backend, self._declared, self.doubts, seed, held
            self._runs[key] = interpreter.trial(self._graph, *how)
        return self._runs[key]


@fused
def _at_their_own_size(value: Value, own: Floats, *, kind: Format) -> tuple[Any, ...]:
    """The largest of each, and `_wide` without them, which can only find more."""
    sizes = np.abs(value.high), np.abs(own)
    return *(x.max() for x in sizes), _wide(value, np.fmax(*sizes), kind=kind)


@fused
def _wide(value: Value, most: Floats, *, kind: Format) -> tuple[Any, Any]:
    """How many balls are too wide, and whether any of them is not at a tie."""
    high, _, radius, reach, variance = value.filled()
    floor = RMS * (kind.unit * np.abs(high) + kind.eta)
    expected = np.fmax(np.fmin(np.sqrt(variance), most), floor)
    is_wide = ~(radius <= np.fmax(_NARROW * expected, 2.0**-900))
    return np.count_nonzero(is_wide), (is_wide & ~np.less(reach, 4 * radius)).any()
