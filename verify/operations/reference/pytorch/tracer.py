"""Runs a function for real, and records each of ATen's operators in a graph as it goes."""

import functools
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._decomp import decomposition_table
from torch.utils._python_dispatch import TorchDispatchMode

from verify.errors import InputError
from verify.graph.symbols import Symbol, constant
from verify.numerics.formats import Format
from verify.operations.reference.pytorch.contents import Contents, require_in_range
from verify.operations.reference.pytorch.lowering import LOWERINGS, complexes, sparse
from verify.operations.reference.pytorch.lowering.table import as_run, name_of, named_arguments
from verify.operations.reference.pytorch.settings import with_onednn
from verify.operations.reference.pytorch.tensors import is_sparse, stored, tensors_in, values_of
from verify.operations.reference.refusals import DRAW, Refusal, lowering, require_few_operators

aten = torch.ops.aten
# These give other views of the same memory, though their schemas do not say so.
_VIEWS = ("_unsafe_view", "unsafe_split", "unsafe_split_with_sizes")
# These read no element into the result.
_FACTS = (
    *("is_same_size", "sym_size", "sym_stride", "sym_numel", "is_pinned", "record_stream"),
    *("is_coalesced", "_coalesced_", "_nnz", "sparse_dim", "dense_dim"),
    *("_use_cudnn_ctc_loss", "_assert_async", "_assert_tensor_metadata"),
)
# An operator that may draw random numbers draws none if one of these is zero or false.
_CHANCES = ("p", "dropout_p", "train", "training")
# PyTorch's kernels for these take each step in the tensors' own type, even if that has 16 bits.
_STEPWISE = (
    *("xlogy", "special_xlog1py", "special_entr", "logit", "rsqrt", "linalg_cross", "addr"),
    *("sigmoid_backward", "tanh_backward", "glu_backward", "logit_backward"),
    *(
        loss + end
        for loss in ("mse_loss", "huber_loss", "smooth_l1_loss", "soft_margin_loss")
        for end in ("", "_backward")
    ),
    *("binary_cross_entropy", "binary_cross_entropy_backward"),
)
# On narrow integers these may wrap around, which the graph's integers do not.
_WRAPPING = ("add", "sub", "rsub", "mul", "neg", "abs")
# In 16 bits on a CPU, PyTorch's own loops for these are a hundred times as slow as its library.
_PRODUCTS = ("mm", "addmm", "bmm", "baddbmm", "convolution", "convolution_backward")
_NARROW_INTEGERS = (torch.uint8, torch.int8, torch.int16, torch.int32)
_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
_has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key


class _Operator(NamedTuple):
    name: str
    is_fact: bool
    # Autograd takes these apart, but decompositions and inference mode run below it.
    is_composite: bool
    may_draw: bool
    is_view: bool
    is_mutable: bool


@functools.cache
def _operator(func: Any) -> _Operator:
    name, has = name_of(func), functools.partial(_has_kernel, func.name())
    is_fact = name in _FACTS or func.namespace in ("prim", "profiler")
    return _Operator(
        name,
        is_fact,
        not is_fact and has(_COMPOSITE) and not (has("CPU") or has("CUDA")),
        torch.Tag.nondeterministic_seeded in func.tags,
        func.is_view or name in _VIEWS or torch.Tag.inplace_view in func.tags,
        func._schema.is_mutable,
    )


class Tracer(Contents, TorchDispatchMode):
    def __init__(
        self, given: Iterable[Format], result: Format | None, patience: float = math.inf
    ) -> None:
        """After `patience` operators it only counts them, which is many times as fast."""
        Contents.__init__(self, given, result)
        TorchDispatchMode.__init__(self)  # type: ignore[no-untyped-call]
        self.result: Any = None  # Of the operator that is being lowered.
        self._lowering: list[Any] = []  # That operator, after those whose definitions led to it.
        self._gradients: dict[Tensor, Tensor | None] = {}  # The old `.grad` of each leaf.
        self._count, self._patience = 0, patience

    @property
    def is_counting(self) -> bool:
        return self._count > self._patience

    def leaves(self, tensor: Tensor, how: str) -> None:
        if not self.is_counting:
            super().leaves(tensor, how)

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Or PyTorch would import its compiler, which takes seconds."""
        return False

    @contextmanager
    def paused(self) -> Iterator[None]:
        with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction():
            yield

    def restore(self) -> None:
        super().restore()
        for leaf, gradient in self._gradients.items():
            leaf.grad = gradient

    def captured_leaves(self) -> list[Tensor]:
        """Those that the function found for itself, and that ask for gradients.

        A view of one looks like a leaf too, if it was made under `no_grad`.
        """
        leaves = [x for x in self._gradients if x._base is None or not x._base.requires_grad]
        return [own for own in leaves if stored(own).untyped_storage() in self._borrowed]

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        try:
            with torch._C.DisableTorchFunction():
                return self._record(func, args, kwargs or {})
        except InputError as error:
            raise Refusal(f"{(self._lowering or [func])[0]}: {error}") from None

    def _record(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        name, is_fact, is_composite, may_draw, is_view, is_mutable = _operator(func)
        given = tensors_in((*args, *kwargs.values()))
        for tensor in given:
            if tensor.requires_grad and tensor.is_leaf:
                self._gradients.setdefault(tensor, tensor.grad)
        if is_fact:
            return func(*args, **kwargs)
        if not self._lowering:
            self._count += 1
            require_few_operators(self._count)
            if self.is_counting:
                return self._unrecorded(func, given, args, kwargs)
        if is_composite:
            with self:
                return func._op_dk(_COMPOSITE, *args, **kwargs)
        if may_draw:
            arguments = named_arguments(func, args, kwargs)
            if name.startswith("bernoulli") or not any(arguments.get(k) == 0 for k in _CHANCES):
                raise InputError(DRAW)
        if is_view:
            return self._view(func, args, kwargs)
        for tensor in given:
            self.meet(tensor)
        if name == "_local_scalar_dense":
            self.leaves(args[0], "item()")
            return func(*args, **kwargs)
        is_traced = any(map(self.is_traced, given))
        if is_mutable:
            return self._mutate(func, args, kwargs, is_traced)

        is_slow = name in _PRODUCTS and given[0].is_cpu and given[0].element_size() == 2
        with with_onednn() if is_slow else nullcontext():
            result = (aten.zeros if name == "_efficientzerotensor" else func)(*args, **kwargs)
        made = tensors_in(result)
        if name in sparse.SUMS and is_sparse(result):
            made = [result := result.coalesce() if result.is_sparse else result]
        is_needed = not made or any(own.numel() for own in made)
        if is_needed and (is_traced or any(map(self.is_traced, made))):
            self._lower(func, args, kwargs, result, given + made)
        for tensor in made:
            self.own(tensor)
        return result

    def _unrecorded(self, func: Any, given: list[Tensor], args: Any, kwargs: dict[str, Any]) -> Any:
        if func.is_view:
            return func(*args, **kwargs)
        for tensor in given:
            self.borrow(tensor)
        for tensor in tensors_in(result := func(*args, **kwargs)):
            self.own(tensor)
        return result

    def _view(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        name, x = name_of(func), args[0]
        if name == "set_" or (name.startswith("resize") and x.untyped_storage().nbytes()):
            raise InputError("this operator is not covered")
        result = func(*args, **kwargs)
        if name == "lift_fresh" and self.is_traced(x) and (x := stored(x)).numel():
            if self._block(x) is None:
                self.borrow(x)  # It may be one of the user's arrays.
                self.write(x, constant(self.builder, values_of(x), self.format_of(x.dtype)))
        elif is_sparse(x) and is_sparse(result):  # A transpose of COO is really a copy.
            sparse.copy_values(self, result, x)
        elif func is aten.view.dtype and result.dtype != x.dtype:
            if stored(x).is_floating_point():
                raise InputError("it takes the bits of floats out of the trace")
            if self.is_traced(self.fixed(x)) or result.is_floating_point():  # As fp8 is stored.
                self.own(result := result.clone())
                if result.is_floating_point() and result.numel():
                    kind = self.format_of(result.dtype)
                    self.write(result, constant(self.builder, values_of(result), kind))
        return result

    def _mutate(self, func: Any, args: Any, kwargs: dict[str, Any], is_traced: bool) -> Any:
        """An update in place is the plain operator, and then a copy."""
        name, arguments = name_of(func), named_arguments(func, args, kwargs)
        changed = [a for a in func._schema.arguments if a.alias_info and a.alias_info.is_write]
        targets = tensors_in([arguments[argument.name] for argument in changed])
        for tensor in targets:
            self.borrow(tensor)
        if not is_traced:
            return func(*args, **kwargs)
        if name == "copy_":
            return self._copy(*args[:2])
        is_out = all(argument.is_out for argument in changed)
        stem = name.replace("__i", "__", 1) if name.endswith("__") else name.removesuffix("_")
        if func.namespace != "aten" or not (hasattr(aten, stem) and (is_out or stem != name)):
            return self._guarded(func, lambda: self._decomposed(func, args, kwargs))
        options = {k: own for k, own in kwargs.items() if k not in {a.name for a in changed}}
        with self:
            results = getattr(aten, stem)(*args, **options)
        for target, result in zip(targets, tensors_in(results), strict=True):
            if target.shape != result.shape:
                if not is_out:
                    return func(*args, **kwargs)  # It raises PyTorch's own error.
                if target.numel():
                    raise InputError("`out` has the wrong shape")
                self.own(target.resize_(result.shape))
            self._copy(target, result)
        count = len(func._schema.returns)
        return tuple(targets) if count > 1 else targets[0] if count else None

    def _copy(self, target: Tensor, source: Tensor) -> Tensor:
        if is_sparse(target) or is_sparse(source):
            target.copy_(source)
            sparse.copy_values(self, target, source)
        elif target.is_complex() or source.is_complex():
            complexes.copy(self, target, source)
        elif not target.numel() or self.write_copy(target, source):
            target.copy_(source)
        else:
            value = self.converted(source, target.dtype)
            target.copy_(source)
            self.write(target, value.reshape(*value.shape[max(value.ndim - target.ndim, 0) :]))
        return target

    def _lower(
        self, func: Any, args: Any, kwargs: dict[str, Any], result: Any, every: list[Tensor]
    ) -> None:
        """`every` has the tensors among its arguments and its results."""
        rule = LOWERINGS.get(name := _operator(func).name)
        if any(map(is_sparse, every)):
            rule = sparse.lowering
        elif any(own.is_complex() for own in every):
            rule = complexes.lowering

        def lower() -> None:
            found: Any = NotImplemented
            if name in _WRAPPING and result.dtype in _NARROW_INTEGERS:
                wide = [own.long() if isinstance(own, Tensor) else own for own in args]
                require_in_range(func(*wide, **kwargs), result.dtype)
            if name in _STEPWISE and result.element_size() == 2:
                self.builder.stepwise = self.format_of(result.dtype)
            if rule and func.namespace == "aten":
                self.result = result
                found = rule(self, named_arguments(func, args, kwargs))
            if found is NotImplemented:
                has_floats = any(stored(own).is_floating_point() for own in every)
                if not has_floats and func not in decomposition_table:
                    as_run(self, args, kwargs)
                    return
                found = self._decomposed(func, args, kwargs)
            if found is not None:
                for tensor, value in zip(_listed(result), _listed(found), strict=True):
                    self._keep(tensor, value)

        self._guarded(func, lower)

    def _keep(self, tensor: Tensor | None, value: Symbol | Tensor | None) -> None:
        if tensor is None or value is None or not stored(tensor).numel():
            return
        if not isinstance(value, Symbol):
            if not (self.is_traced(value) or self.is_traced(tensor)):
                return
            value = self(value)
        value = sparse.kept(self, tensor, value) if is_sparse(tensor) else value
        self.write(stored(tensor), value.to(self.format_of(tensor.dtype)))

    def _guarded(self, func: Any, lower: Callable[[], Any]) -> Any:
        self._lowering.append(func)
        outer = self.result, self.builder.stepwise
        try:
            with lowering():
                return lower()
        finally:
            self._lowering.pop()
            self.result, self.builder.stepwise = outer

    def _decomposed(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """PyTorch's own definition of an operator in terms of others, traced."""
        simpler = getattr(func, "impl_aten", None) or decomposition_table.get(func, func.decompose)
        found = NotImplemented
        if func not in self._lowering[:-1]:
            with self:
                found = simpler(*args, **kwargs)
        if found is not NotImplemented:
            return found
        if name_of(func) == name_of(self._lowering[0]):
            raise InputError("this operator is not covered")
        raise InputError(f"it needs {func}, which is not covered")


def _listed(result: Any) -> list[Any]:
    return list(result) if isinstance(result, tuple | list) else [result]
