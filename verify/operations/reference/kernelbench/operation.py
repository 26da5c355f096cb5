"""The operation `reference`, where a case names a problem's file and no function in it."""

import dataclasses
import functools
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing

from msgspec import field

from verify.checking.functions.address import Address, Function
from verify.checking.protocol.plan import FreshProblem, OwnCalls
from verify.checking.protocol.problem import Problem
from verify.io.arithmetic import read_format
from verify.io.keys import Positive
from verify.io.sources import Sources
from verify.operations.reference import operation
from verify.operations.reference.keys import ReferenceKeys
from verify.operations.reference.libraries import require
from verify.operations.reference.planned import ReferencePlan

_UNCHECKED = "the use of Model's weights of ones and zeros is not checked"
_NOT_TRIED = _UNCHECKED + ": {} cannot be built again with fresh weights"
_OTHER_FORM = (
    f"{_UNCHECKED}: the solution may hold them in another form; to check it, give its parameters "
    "Model's names and shapes"
)
_NOT_TOLD_APART = (
    "a swap of two weights of ones or zeros with the same shape is not checked; to check it, give "
    "the solution's parameters Model's names"
)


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

    def fresh_problems(self, function: Function) -> Iterator[FreshProblem | str]:
        """A model that is built anew has forgotten what it kept, so each has its own run."""
        from verify.operations.reference.kernelbench.problem import ModelProblem
        from verify.operations.reference.kernelbench.solution import Solution

        assert isinstance(self.problem, ModelProblem)
        yield FreshProblem("fresh inputs", self.problem.fresh())
        fresh = self.problem.fresh_weights()
        if not fresh.weights:
            return
        if not (isinstance(function, Solution) and (match := function.takes_once(fresh))):
            yield _NOT_TRIED.format("the solution")
            return
        if (model := self.problem.model_with(fresh, match.is_by_name)) is None:
            yield _NOT_TRIED.format("Model")
            return
        control = functools.partial(function.takes_once, fresh._replace(is_control=True))
        yield FreshProblem(
            "fresh weights",
            self.problem.fresh(model),
            control if match.has_other_constants else None,
            _OTHER_FORM,
        )
        if fresh.has_alike and not match.is_by_name:
            yield _NOT_TOLD_APART


OPERATION = dataclasses.replace(
    operation.OPERATION, keys=ProblemKeys, load=_load, plan=_Plan, takes_solutions=True
)
