"""A traced reference as a problem."""

import functools
from collections.abc import Mapping, Sequence

from verify.checking.protocol.problem import Input, OutputSpec, Problem
from verify.graph.rounding import Declared
from verify.graph.symbols import working
from verify.numerics.formats import (
    FLOAT32,
    INTEGER,
    RESULT_FORMATS,
    Arithmetic,
    Format,
)
from verify.numerics.outward import Interval
from verify.operations.reference.probes.fixed import Fixed
from verify.operations.reference.trace import Change, Source, Trace, hash_of


class TracedProblem(Problem):
    def __init__(
        self,
        name: str,
        trace: Trace,
        declared: Declared,
        source: Source | None = None,
        fixed: Fixed = Fixed(),  # noqa: B008
    ) -> None:
        self.name, self.trace = name, trace
        self.declared = declared._replace(flush=declared.flush or trace.flushes)
        self._source, self.fixed = source, fixed

    @property
    def source(self) -> Source:
        assert self._source, "a graph that was not traced has no function"
        return self._source

    def changed(self, change: Change) -> "TracedProblem | None":
        """On other arguments, unless the reference refuses them."""
        if (found := self.source.traced(change)) is None:
            return None
        problem = TracedProblem(self.name, found[0], self.declared, found[1], self.fixed)
        problem.reference = self.reference
        return problem

    def keys(self) -> dict[str, object]:
        """Those that a case file and `verify.Reference` have alike, where they are not defaults."""
        accumulate, matmul, flush, fast_math, *_ = self.declared
        arithmetic = {
            "accumulate": accumulate and accumulate.name,
            "matmul": matmul and matmul.name.lower(),
            "flush": flush,
            "fast_math": fast_math,
        }
        found = {
            "result": self.source.result and self.source.result.name,
            "fixed": list(self.fixed.entries),
            "arithmetic": {key: value for key, value in arithmetic.items() if value},
        }
        return {key: value for key, value in found.items() if value}

    @functools.cached_property
    def inputs(self) -> Mapping[str, Input]:
        """The floats. Integers are constants of the graph."""
        nodes, data, _ = self.trace.graph
        return {
            node.options[0]: Input(data[number], RESULT_FORMATS[str(node.format)])
            for number, node in enumerate(nodes)
            if node.primitive == "input"
        }

    @functools.cached_property
    def outputs(self) -> Sequence[OutputSpec]:
        def arithmetic(kind: Format) -> Arithmetic:
            sums = FLOAT32 if kind is INTEGER else working(kind)
            return Arithmetic(kind, self.declared.accumulate or sums, self.declared.flush)

        return [OutputSpec(y.name, y.own.shape, arithmetic(y.format)) for y in self.trace.outputs]

    @functools.cached_property
    def input_norm(self) -> Interval:
        return super().input_norm if self.inputs else Interval.of(1.0, 1.0)

    def describe(self) -> str:
        return f"{self.name} of {self.trace.description}"

    def hashes(self) -> dict[str, str]:
        return super().hashes() | {"the graph": hash_of(self.trace.graph)}

    def settings(self) -> dict[str, str]:
        matmul = self.declared.matmul or FLOAT32
        return super().settings() | {
            "matmul": matmul.name,
            "fast_math": str(self.declared.fast_math).lower(),
        }
