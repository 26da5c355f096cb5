"""The operation `reference`, where a case names a problem's file and no function in it."""

import dataclasses
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing

from msgspec import field

from verify.checking.functions.address import Address, Function
from verify.checking.protocol.plan import OwnCalls
from verify.checking.protocol.problem import Problem
from verify.io.arithmetic import read_format
from verify.io.keys import Positive
from verify.io.sources import Sources
from verify.operations.reference import operation
from verify.operations.reference.keys import ReferenceKeys
from verify.operations.reference.libraries import require
from verify.operations.reference.planned import ReferencePlan


class ProblemKeys(ReferenceKeys, kw_only=True):
    reference: str
    sizes: dict[str, Positive] = field(default_factory=dict)
    # A solution is written for the shapes and strides that `get_inputs` makes.
    fixed: str | list[str] = field(default_factory=lambda: ["shape", "strides"])


def _load(keys: ProblemKeys, sources: Sources) -> Problem:
    declared, result = keys.arithmetic.declared(), read_format("result", keys.result)
    path = sources.path(keys.reference)
    require("torch")
    from verify.operations.reference.kernelbench.problem import loaded

    return loaded(path, keys.sizes, declared, result, keys.fixed)


class _Plan(ReferencePlan):
    def own_calls(self) -> OwnCalls:
        from verify.operations.reference.kernelbench.solution import SolutionCalls

        shapes, fixed = self.problem.source.shapes, self.problem.fixed
        axes = {(name, axis) for name, shape in shapes.items() for axis in range(len(shape))}
        is_fixed = axes <= fixed.axes and shapes.keys() <= fixed.strides
        return SolutionCalls(**vars(super().own_calls()), may_refuse=not is_fixed)

    def isolated(self, kernel: Address, device: str) -> AbstractContextManager[Function]:
        from verify.operations.reference.kernelbench.problem import ModelProblem
        from verify.operations.reference.kernelbench.solution import Solution

        assert isinstance(self.problem, ModelProblem)
        return closing(Solution(kernel, self.problem.init_inputs, device))

    def fresh_problems(self, function: Function) -> Iterator[tuple[str, Problem]]:
        """A model that is built anew has forgotten what it kept, so each has its own run."""
        from verify.operations.reference.kernelbench.problem import ModelProblem
        from verify.operations.reference.kernelbench.solution import Solution

        assert isinstance(self.problem, ModelProblem)
        yield "fresh inputs", self.problem.fresh()
        other = self.problem.other_weights()
        if other.weights and isinstance(function, Solution) and function.takes_once(other):
            yield "fresh weights", self.problem.fresh(other)


OPERATION = dataclasses.replace(
    operation.OPERATION, keys=ProblemKeys, load=_load, plan=_Plan, takes_solutions=True
)
