"""A problem's file, traced on its own inputs or on fresh ones. No solution is imported here."""

import contextlib
import pickle
import secrets
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from verify import limits
from verify.backends.modes import Modes
from verify.checking.functions.address import Imported
from verify.checking.functions.running import users_code
from verify.errors import InputError, VerifyError, unknown, within
from verify.graph.rounding import Declared
from verify.numerics.formats import Format
from verify.operations.reference.kernelbench import files
from verify.operations.reference.kernelbench.constants import Constant, built_with_constants
from verify.operations.reference.kernelbench.weights import FreshWeights
from verify.operations.reference.probes.fixed import read_fixed
from verify.operations.reference.problem import TracedProblem
from verify.operations.reference.pytorch.arguments import state_of
from verify.operations.reference.pytorch.source import TorchSource, source_of
from verify.operations.reference.pytorch.tensors import is_sparse, tensors_in, with_strides
from verify.operations.reference.trace import Trace


class ModelProblem(TracedProblem):
    reference: Imported
    init_inputs: bytes  # Pickled, before a model could change them.
    constants: dict[str, Constant]

    def fresh_weights(self) -> FreshWeights:
        return FreshWeights(self.constants, self.init_inputs, secrets.randbits(31))

    def model_with(self, weights: FreshWeights, is_by_name: bool) -> nn.Module | None:
        _, path, module = self.reference
        assert path
        with _running(path):
            model = weights.reference(module.Model, is_by_name)
            return None if model is None else model.cpu()

    def fresh(self, model: nn.Module | None = None) -> TracedProblem:
        """From a seed that no solution can know, and over another range of values.

        A mean of many random numbers hardly depends on their seed, but it does on their range.
        """
        own, path, module = self.reference
        names = iter(self.source.shapes)

        def moved(x: Tensor) -> Tensor:
            return x if next(names, "") in self.fixed.values else _narrowed(x)

        assert path
        with _running(path):
            inputs = _on_host(files.inputs_of(module, secrets.randbits(63)))
            inputs = pytree.tree_map_only(Tensor, moved, inputs)
            found, source = _traced(own if model is None else model, inputs, self.source.result)
        return TracedProblem(self.name, found, self.declared, source, self.fixed)


def _narrowed(x: Tensor) -> Tensor:
    """Drawn towards the point of its range that is nearest to zero, so it keeps to its domain.

    Zeros, signs and symmetry stay. Whole numbers may be labels or masks, so they stay too.
    """
    if x.dtype.itemsize < 2 or is_sparse(x) or not x.is_floating_point() or x.equal(x.round()):
        return x
    factor = 0.5 + secrets.randbits(24) / 2**26
    anchor = x.new_zeros(()).clamp(*x.nan_to_num().aminmax())
    found = (x - anchor).mul_(factor).add_(anchor)
    return found if found.stride() == x.stride() else with_strides(found, x.stride())


def loaded(
    path: Path,
    sizes: Mapping[str, int],
    declared: Declared,
    result: Format | None,
    fixed: str | Sequence[str],
) -> ModelProblem:
    """This runs the problem's code, on the CPU."""
    with _running(path):
        module, names = _resized(path, sizes)
        bounds = _Limits(names)
        bounds.require_of_shapes(module)
        init_inputs = files.init_inputs_of(module)
        pickled = pickle.dumps(init_inputs)
        model, constants = built_with_constants(module.Model, init_inputs)
        model = model.cpu()
        inputs = _on_host(files.inputs_of(module))
        bounds.require_of_inputs(model, inputs)
        found, source = _traced(model, inputs, result)
    bounds.require_of_outputs(source.calls.expected)
    problem = ModelProblem("Model", found, declared, source, read_fixed(fixed, source.shapes))
    problem.reference, problem.init_inputs = Imported(model, path.resolve(), module), pickled
    problem.constants = constants.held
    return problem


@contextlib.contextmanager
def _running(path: Path) -> Iterator[None]:
    with Modes().entered(), users_code(f"the problem {path.name}", path, (VerifyError,)):
        yield


def _resized(path: Path, sizes: Mapping[str, int]) -> tuple[ModuleType, list[str]]:
    """With the names of its sizes."""
    known = []

    def resized(name: str, value: Any) -> Any:
        if type(value) is not int:
            return value
        known.append(name)
        return sizes.get(name, value)

    module = files.run_problem(path, resized)
    if extra := [name for name in sizes if name not in known]:
        with within("sizes"):
            raise unknown("size", extra[0], known)
    return module, known


def _on_host(inputs: list[Any]) -> list[Any]:
    found: list[Any] = pytree.tree_map_only(Tensor, lambda x: x.detach().cpu(), inputs)
    return found


def _traced(model: Any, inputs: list[Any], result: Format | None) -> tuple[Trace, TorchSource]:
    return source_of(model, inputs, {}, False, result, lends_state=True)


class _Limits(NamedTuple):
    sizes: list[str]  # The names that a refusal offers.

    def require_of_shapes(self, module: ModuleType) -> None:
        """On the meta device, which holds no values. What cannot run there is counted once made."""
        try:
            with torch.device("meta"), torch.no_grad():
                model = files.built(module.Model, files.init_inputs_of(module))
                self.require_of_inputs(model, inputs := files.inputs_of(module))
                self.require_of_outputs(model(*inputs))
        except InputError:
            raise
        except Exception:
            return

    def require_of_inputs(self, model: nn.Module, inputs: list[Any]) -> None:
        self._require([inputs, state_of(model)], limits.ELEMENTS, "inputs and weights")

    def require_of_outputs(self, outputs: Any) -> None:
        self._require(outputs, limits.PROBLEM_OUTPUTS, "outputs")

    def _require(self, tree: Any, limit: int, what: str) -> None:
        count = sum(x.numel() for x in tensors_in(tree))
        try:
            limits.require(count, limit, f"elements in its {what}")
        except InputError as error:
            advice = f"; lower one of {', '.join(self.sizes)} with --set sizes.NAME=N"
            raise InputError(f"{error}{advice if self.sizes else ''}") from None
