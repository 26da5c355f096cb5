"""Traces a reference on variants of its arguments, and runs and judges a kernel on them."""

import functools
from typing import Literal, NamedTuple

import numpy as np

from verify.checking.certificate import Verdict
from verify.checking.protocol.plan import Candidate
from verify.checking.protocol.problem import Result
from verify.operations.reference.probes.axes import Axis, Lengths, find_axes, fitted, resized
from verify.operations.reference.probes.uses import Uses
from verify.operations.reference.probes.values import SINK, Values
from verify.operations.reference.problem import TracedProblem
from verify.operations.reference.trace import Change

WRONG = ("fail", "suspect")
# On the second limit, which is set for one input: each probe is another chance of a false alarm.
# An attention sink has none. One rounding makes nearly all of its error, and the model knows it.
_MARGIN = 2


class Variant(NamedTuple):
    """How a probe differs from the case."""

    lengths: Lengths
    values: Values  # At the lengths from which probes start.
    layout: Literal["padded", "transposed"] | None = None
    has_wide_sums: bool = False

    def at(self, lengths: Lengths) -> "Variant":
        return self._replace(lengths={**self.lengths, **lengths})


class Tried(NamedTuple):
    variant: Variant
    problem: TracedProblem
    outputs: list[Result]  # Empty if the kernel is wrong whatever their values.
    verdict: Verdict

    @property
    def is_wrong(self) -> bool:
        return self.verdict in WRONG


class Variants:
    def __init__(self, case: TracedProblem, kernel: Candidate) -> None:
        self.case, self.source, self.kernel = case, case.source, kernel
        self.uses = Uses(case.trace.graph, self.source.returned)
        self.axes = find_axes(self.source, case.fixed.axes, self.is_valid)
        self.name = "smaller sizes"  # Of the probe that is being tried.
        self.start = Variant({}, {})  # Each probe is this with one kind of change.
        self.unread = set[str]()  # Inputs that keep the case's values.

    @property
    def overwritten(self) -> list[str]:
        """The floats that the reference writes to, and does not read."""
        changed, read = self.case.trace.calls.changed, self.case.inputs
        return [name for name in self.source.floats if name in changed and name not in read]

    def changed_axes(self, variant: Variant) -> dict[Axis, int]:
        start = self.start.lengths
        return {a: n for a, n in variant.lengths.items() if n != start.get(a, a.length)}

    @property
    def strided(self) -> list[str]:
        """Those that get other strides: the floats of the highest rank, if they have rows."""
        shapes = {name: self.source.shapes[name] for name in self.source.floats}
        rank = max([2, *map(len, shapes.values())])
        names = (name for name, shape in shapes.items() if len(shape) == rank and shape[-1] > 1)
        return [name for name in names if name not in self.case.fixed.strides]

    def is_valid(self, lengths: Lengths) -> bool:
        change = resized(self.source, lengths)
        return change is not None and self.source.accepts(change)

    def problem(self, variant: Variant) -> TracedProblem | None:
        """None if it is outside the reference's domain: that raises, or is no longer finite."""
        if (change := resized(self.source, variant.lengths)) is None:
            return None
        shapes = {**self.source.shapes, **{name: x.shape for name, x in change.arrays.items()}}
        values = {
            k: fitted(x, shapes[k]) for k, x in variant.values.items() if k not in self.unread
        }
        layouts = dict.fromkeys(self.strided, variant.layout) if variant.layout else {}
        arrays = {**change.arrays, **values}
        found = self.case.changed(Change(arrays, change.numbers, layouts, variant.has_wide_sums))
        return found if found and _not_finite(found) <= self._not_finite else None

    @functools.cached_property
    def _not_finite(self) -> set[str]:
        return _not_finite(self.case)

    def verdict(self, problem: TracedProblem, outputs: list[Result] | None = None) -> Verdict:
        return self.kernel.verdict(problem, 1 if SINK in self.name else _MARGIN, outputs)

    def tried(self, variant: Variant) -> Tried | None:
        """None if the reference or the kernel refuses it."""
        if (problem := self.problem(variant)) is None:
            return None
        outputs = self.kernel.run(self.name, problem)
        return None if outputs is None else Tried(variant, problem, outputs, self.verdict(problem))

    def passes(self, variant: Variant) -> bool:
        return (found := self.tried(variant)) is not None and found.verdict == "pass"

    def tried_at(self, wanted: Lengths) -> Tried | None:
        """With as many of these lengths as the reference and the kernel take."""
        valid: dict[Axis, int] = {}
        for axis, length in wanted.items():
            if self.is_valid({**self.start.lengths, **valid, axis: length}):
                valid[axis] = length
        if valid and (found := self.tried(self.start.at(valid))):
            return found
        found = None
        for axis, length in valid.items() if len(valid) > 1 else ():
            found = self.tried((found.variant if found else self.start).at({axis: length})) or found
        return found


def _not_finite(problem: TracedProblem) -> set[str]:
    return {y.name for y in problem.trace.outputs if not np.isfinite(y.own).all()}
