"""The plan of a reference. Nothing is chosen before the kernel runs, but the graph is known."""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct

from verify.backends.base import Backend
from verify.backends.cpu import Cpu
from verify.checking.cache import NO_CACHE, Cache
from verify.checking.protocol.plan import Candidate, Fault, OwnCalls, Plan, Probe
from verify.errors import InputError
from verify.graph import interpreter, recurrences
from verify.graph.chunks import chunked, room
from verify.graph.nodes import PRODUCTS
from verify.graph.rounding import Declared, Doubts
from verify.graph.rules.functions import CANCELLING
from verify.numerics.arrays import Floats, host
from verify.numerics.formats import BFLOAT16, FLOAT16, FLOAT32, TF32
from verify.operations.reference.evaluation import Evaluation
from verify.operations.reference.evidence import graph_evidence
from verify.operations.reference.probes.search import Search
from verify.operations.reference.problem import TracedProblem
from verify.operations.reference.truth import GraphTruth
from verify.text import counted

_SUMS = {"sum", "cumsum", "scatter_add", *PRODUCTS}
_FAST = {"exp", "expm1", "log", "log1p", "tanh", "sin", "cos"}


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

    def truths(self, backend: Backend, cache: Cache = NO_CACHE) -> Iterator[GraphTruth]:
        evaluation = Evaluation(self.problem.trace, self.problem.declared, backend)
        self._backend = evaluation.backend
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
        return Search(self.problem, function).probes()

    def export(self) -> tuple[dict[str, object], dict[str, Any]]:
        keys, arrays = self.problem.source.export()
        return self.problem.keys() | keys, arrays

    def save(self, folder: Path, can_name_kernel: bool) -> tuple[Path, str] | None:
        with contextlib.suppress(InputError):
            if can_name_kernel and self.export():
                return None
        return self.problem.source.save(folder, self.problem.keys())

    def faults(self) -> list[Fault]:
        """The graph in other arithmetic. Those that would change nothing are left out."""
        declared, graph = self.problem.declared, self.problem.trace.graph
        in_float32 = {n.primitive for n in graph.nodes if n.format == FLOAT32.name} - {
            "input",
            "cast",
        }
        others: dict[str, Declared] = {}
        has_products = in_float32.intersection(PRODUCTS) or any(recurrences.units(graph, declared))
        if has_products and not declared.matmul:
            cause = 'TF32 products{} (if that is meant, declare matmul = "tf32")'
            others[cause.format("")] = declared._replace(matmul=TF32, cuts=False)
            others[cause.format(", with truncated operands")] = declared._replace(matmul=TF32)
        if in_float32 & _FAST and not declared.fast_math:
            cause = "a fast exp, log, tanh or sine (if that is meant, declare fast_math = true)"
            others[cause] = declared._replace(fast_math=True)
            if in_float32 & CANCELLING:
                cause = (
                    "a formula that cancels near zero, such as log(1 + x), exp(x) - 1 or "
                    "2 sigmoid(2x) - 1 (if that is meant, write it so in the reference)"
                )
                others[cause] = declared._replace(cancels=True)
        for kind in (FLOAT16, BFLOAT16):
            if in_float32 & _SUMS and not declared.accumulate:
                others[f"16-bit sums, as in {kind.name}"] = declared._replace(accumulate=kind)
            if in_float32 - _SUMS:
                others[f"16-bit arithmetic where the reference has float32, as in {kind.name}"] = (
                    declared._replace(working=kind)
                )
        found = [Fault("none", self._runner(declared))]
        return found + [
            Fault(cause, self._runner(own), cause, True) for cause, own in others.items()
        ]

    def _runner(self, declared: Declared) -> Callable[..., tuple[Floats, ...]]:
        def run(**_: Any) -> tuple[Floats, ...]:
            graph = chunked(self.problem.trace.graph, room(self._backend))
            found = interpreter.trial(graph, self._backend, declared, Doubts(), 0)
            return tuple(map(host, found))

        return run
