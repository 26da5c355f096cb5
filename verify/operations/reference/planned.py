"""The plan of a reference. Nothing is chosen before the kernel runs, but the graph is known."""

import contextlib
import functools
import weakref
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import Struct

from verify.backends.base import Backend
from verify.backends.cpu import Cpu
from verify.checking.cache import NO_CACHE, Cache
from verify.checking.protocol.plan import Candidate, Fault, OwnCalls, Plan, Probe
from verify.errors import InputError
from verify.graph.nodes import Graph
from verify.graph.rounding import Declared
from verify.numerics.arrays import Floats, host
from verify.operations.reference.evaluation import Evaluation
from verify.operations.reference.evidence import graph_evidence
from verify.operations.reference.faults import coarser_arithmetic, mutants, without_last_casts
from verify.operations.reference.probes import search
from verify.operations.reference.problem import TracedProblem
from verify.operations.reference.truth import GraphTruth
from verify.text import counted


class GraphRecord(Struct, frozen=True):
    primitives: dict[str, int]  # How many nodes there are of each.


class ReferencePlan(Plan):
    problem: TracedProblem
    record: GraphRecord

    def __init__(self, problem: TracedProblem) -> None:
        super().__init__(problem)
        counts = Counter(node.primitive for node in problem.trace.graph.nodes)
        self.record = GraphRecord(dict(sorted(counts.items())))
        self._backend: Backend = Cpu()
        # The judge's own, while it lasts. Its arrays are too large to keep with the problem.
        self._judged: Callable[[], Evaluation | None] = lambda: None

    def truths(self, backend: Backend, cache: Cache = NO_CACHE) -> Iterator[GraphTruth]:
        evaluation = Evaluation(self.problem.trace, self.problem.declared, backend)
        self._backend, self._judged = evaluation.backend, weakref.ref(evaluation)
        for number, spec in enumerate(self.problem.outputs):
            yield GraphTruth(evaluation, number, spec)

    def headline(self) -> str:
        return f"the reference is a graph of {counted(len(self.problem.trace.graph.nodes), 'step')}"

    def explain(self) -> list[str]:
        counts = ", ".join(f"{count:,} {name}" for name, count in self.record.primitives.items())
        outputs = (f"{y.name}: {y.format.name}{list(y.shape)}" for y in self.problem.outputs)
        return [f"its steps: {counts}", *outputs]

    def assumptions(self) -> list[str]:
        return [
            "the reference's formula, in real numbers, is the truth",
            "the libraries' binary64 functions err by under 16 ulps",
            "their binary64 products of matrices are sums of products, in some order",
            "a correct kernel rounds as the reference's types allow, within the stated margins",
        ]

    def theorems(self) -> list[str]:
        return ["Jeannerod and Rump (2013): the error of a sum or an inner product, in any order"]

    def evidence(self, wanted: list[list[int]]) -> tuple[dict[str, Any], list[int]]:
        graph, count = self.problem.trace.graph, len(self.problem.outputs)
        return graph_evidence(graph._replace(outputs=graph.outputs[:count]), wanted), []

    def own_calls(self) -> OwnCalls:
        return self.problem.trace.calls

    def probes_for(self, function: Candidate) -> Iterator[Probe]:
        return search.probes(self.problem, function)

    def export(self) -> tuple[dict[str, object], dict[str, Any]]:
        keys, arrays = self.problem.source.export()
        return self.problem.keys() | keys, arrays

    def save(self, folder: Path, can_name_kernel: bool) -> tuple[Path, str] | None:
        with contextlib.suppress(InputError):
            if can_name_kernel and self.export():
                return None
        return self.problem.source.save(folder, self.problem.keys())

    def faults(self) -> list[Fault]:
        graph, declared = self.problem.trace.graph, self.problem.declared
        return [Fault("no fault", self._trial(graph, declared), is_right=True)] + [
            Fault(own.name, self._trial(graph, own.declared), own.cause, is_noise=True)
            for own in coarser_arithmetic(graph, declared)
        ]

    def catalogue(self) -> list[Fault]:
        graph, declared = self.problem.trace.graph, self.problem.declared
        right, unrounded = self._exactly(graph), without_last_casts(graph)

        def with_a_factor(**_: Any) -> tuple[Floats, ...]:
            return tuple(y * 1.01 for y in right())

        def with_a_hole(**_: Any) -> tuple[Floats, ...]:
            first, *others = map(np.copy, right())
            first.flat[-1] = 0
            return first, *others

        changed = mutants(graph, self.problem.source.returned)
        return [
            Fault("no fault", right),
            *(Fault(name, self._exactly(mutant)) for name, mutant in changed),
            Fault("a factor of 1.01", with_a_factor),
            Fault("a last element left at zero", with_a_hole),
            *(
                Fault(own.name, self._trial(unrounded, own.declared))
                for own in coarser_arithmetic(graph, declared)
            ),
        ]

    def _trial(self, graph: Graph, declared: Declared) -> Callable[..., tuple[Floats, ...]]:
        def run(**_: Any) -> tuple[Floats, ...]:
            found = self._evaluation().trial(0, declared, graph)
            return tuple(map(host, found[: len(self.problem.outputs)]))

        return run

    def _evaluation(self) -> Evaluation:
        return self._judged() or Evaluation(
            self.problem.trace, self.problem.declared, self._backend
        )

    def _exactly(self, graph: Graph) -> Callable[..., tuple[Floats, ...]]:
        @functools.cache
        def centres() -> tuple[Floats, ...]:
            trace = self.problem.trace._replace(graph=graph)
            values = Evaluation(trace, self.problem.declared, self._backend).values
            return tuple(host(value.high) for value in values)

        return lambda **_: centres()
