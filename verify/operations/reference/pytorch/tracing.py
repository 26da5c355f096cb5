"""From a PyTorch function to a trace of its outputs, changed arguments and gradients."""

import contextlib
import inspect
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from verify.errors import InputError
from verify.numerics.arrays import Floats
from verify.numerics.formats import Format
from verify.operations.reference.aliasing import require_apart, require_same_result
from verify.operations.reference.cotangents import NO_GRADIENT, chosen, is_drawn
from verify.operations.reference.pytorch.arguments import (
    Arguments,
    Handed,
    attributes_kept,
    copies,
    named_leaves,
    state_of,
)
from verify.operations.reference.pytorch.calls import Calls, gradients, sorted_keys
from verify.operations.reference.pytorch.exits import Exits
from verify.operations.reference.pytorch.settings import while_tracing, with_autograd
from verify.operations.reference.pytorch.tensors import (
    extent_of,
    format_of,
    private_copy,
    same_bits,
    values_of,
    values_there,
)
from verify.operations.reference.pytorch.tracer import Tracer
from verify.operations.reference.refusals import refusals_as_errors
from verify.operations.reference.results import require_only_tensors
from verify.operations.reference.signatures import Function
from verify.operations.reference.trace import Trace

_PATIENCE = 5000


def trace(
    function: Function,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    backward: Any = False,
    result: Format | None = None,
) -> Trace:
    """`result` is the type of the floats that a kernel returns, if it is not the reference's."""
    with with_autograd(True):
        arguments, state = Arguments(function, args, kwargs), state_of(function)
        given = [
            format_of(own.dtype)
            for own in (*arguments.tensors.values(), *state.values())
            if own.is_floating_point()
        ]

        def attempt(patience: float) -> Trace | None:
            tracer = Tracer(given, result, patience)
            try:
                with refusals_as_errors():
                    with while_tracing(), attributes_kept(function):
                        found = traced_part(tracer, function, arguments, state, backward)
                    return None if tracer.is_counting else _finished(tracer, *found)
            finally:
                tracer.restore()

        # A long function is first only counted, so that one past the limit is refused quickly.
        traced = attempt(_PATIENCE) or attempt(math.inf)
        assert traced
        if repeats := arguments.repeats:
            results = (_returned(function, arguments.sharing(own), state) for own in ({}, repeats))
            require_same_result(repeats, traced.graph, *results)
        return traced


def _returned(function: Function, handed: Handed, state: Mapping[str, Tensor]) -> list[Floats]:
    """By a run that records nothing, and leaves the user's tensors as they were."""
    tracer = Tracer((), None, patience=-1)
    try:
        with while_tracing(), attributes_kept(function):
            own_state = copies(state, [name for name, x in state.items() if x.requires_grad])
            with tracer:
                leaves = pytree.tree_leaves(sorted_keys(handed.call(function, own_state)))
        return [values_of(y) for y in leaves if isinstance(y, Tensor)]
    finally:
        tracer.restore()


def _require_apart(
    tracer: Tracer,
    arguments: Arguments,
    changed: Collection[str],
    state: Mapping[str, tuple[Tensor, Tensor]],
) -> None:
    """`state` has each of a module's tensors as it is after the run, and as the user's own."""
    others = {name: extent_of(then) for name, (_, then) in state.items()}
    written = [
        name
        for name, (now, then) in state.items()
        if (tracer.is_written(now) if tracer.is_traced(now) else not same_bits(now, then))
    ]
    for at, (now, then) in enumerate(tracer.borrowed(), 1):
        others[name := f"captured tensor {at}"] = extent_of(now)
        written += [] if torch.equal(now, then) else [name]
    require_apart(arguments.extents, {k: x for k, x in others.items() if x}, [*changed, *written])


def _requiring(arguments: Arguments, state: Mapping[str, Tensor], backward: Any) -> list[str]:
    if backward is False:
        return arguments.requiring
    parameters = {name: own for name, own in state.items() if isinstance(own, nn.Parameter)}
    asked = [*arguments.requiring, *(name for name, own in parameters.items() if own.requires_grad)]
    hidden = {name: own for name, own in arguments.hidden.items() if own.is_floating_point()}
    if hidden and not (asked or any(own.requires_grad for own in hidden.values())):
        raise InputError(
            f"backward: {min(hidden)} is inside an object, so it gets no gradient by default; set "
            "requires_grad on the tensors whose gradients are to be judged"
        )
    return asked or [
        k for k, own in (arguments.tensors | parameters).items() if own.is_floating_point()
    ]


def traced_part(
    tracer: Tracer,
    function: Function,
    arguments: Arguments,
    state: dict[str, Tensor],
    backward: Any,
) -> tuple[Calls, dict[str, Tensor]]:
    """A refusal looks for the user's line below a function of this name."""
    if shared := state.keys() & arguments.tensors.keys():
        raise InputError(f"{shared.pop()!r} names both an argument and a part of the module")
    requiring = _requiring(arguments, state, backward)
    handed, own_state = arguments.handed(requiring), copies(state, requiring)
    for name, tensor in (handed.tensors | own_state).items():
        tracer.add_input(name, tensor)
    with handed.unchanged(is_kernel=False), Exits(tracer), tracer:
        tree = handed.call(function, own_state)
    leaves = named_leaves("output", sorted_keys(tree))
    returned = {name: leaf for name, leaf in leaves.items() if isinstance(leaf, Tensor)}
    require_only_tensors({name: leaf for name, leaf in leaves.items() if name not in returned})
    changed = {
        name: next((at for at, y in enumerate(returned.values()) if y is tensor), None)
        for name, tensor in handed.tensors.items()
        if tracer.is_written(tensor) or not same_bits(tensor, arguments.tensors[name])
    }
    _require_apart(tracer, arguments, changed, {k: (own_state[k], x) for k, x in state.items()})
    tensors = returned | {name: handed.tensors[name] for name, at in changed.items() if at is None}

    cotangents: list[Tensor | None] = [None] * len(returned)
    made: dict[str, Tensor] = {}
    if backward is not False:
        cotangents = _cotangents(returned, backward)
        for at, (name, y) in enumerate(returned.items()):
            if (cotangent := cotangents[at]) is not None:
                kind = tracer.returned_as(format_of(y.dtype))
                cotangents[at] = _add_cotangent(tracer, name, cotangent, kind, is_drawn(backward))
        captured = _named(function, tracer.captured_leaves())
        leaves = {name: (handed.leaves | own_state)[name] for name in requiring} | captured
        state = state | captured
        with Exits(tracer), tracer:
            found = gradients(list(returned.values()), cotangents, leaves)
        if not (made := {name: own for name, own in found.items() if own is not None}):
            raise InputError(NO_GRADIENT)
    tensors |= {f"gradient of {name}": gradient for name, gradient in made.items()}
    is_on_gpu = any(own.is_cuda for own in (*handed.tensors.values(), *tensors.values()))
    shapes = (_shapes(returned), _shapes(tensors))
    return Calls(arguments, state, *shapes, changed, list(made), cotangents, is_on_gpu), tensors


def _add_cotangent(tracer: Tracer, name: str, x: Tensor, kind: Format, is_drawn: bool) -> Tensor:
    """Autograd rounds it to the type of a kernel's output, which may be narrower than ours."""
    is_rounded = (
        x.is_floating_point() and kind.itemsize > 1 and not kind.contains(format_of(x.dtype))
    )
    if is_rounded and (is_drawn or torch.equal(x.to(getattr(torch, kind.name)).to(x.dtype), x)):
        x, is_rounded = x.to(getattr(torch, kind.name)), False
    tracer.add_input(f"cotangent of {name}", x)
    if is_rounded and x.numel():
        tracer.write(x, tracer(x).to(kind))
    return x


def _named(function: Function, leaves: Sequence[Tensor]) -> dict[str, Tensor]:
    """By the variables through which a closure or a bound method reaches them, if it can."""
    reached: dict[str, Any] = {"self": getattr(function, "__self__", None)}
    if inspect.isfunction(function):
        with contextlib.suppress(ValueError):  # One of its variables is not yet set.
            variables = inspect.getclosurevars(function)
            reached = {**variables.globals, **variables.nonlocals}
    names = {id(own): name for name, own in reached.items()}
    for name, own in reached.items():
        names |= {id(part): f"{name}.{key}" for key, part in state_of(own).items()}
    return {f"captured {names.get(id(own), at)}": own for at, own in enumerate(leaves, 1)}


def _shapes(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {k: torch.empty(y.shape, dtype=y.dtype, device="meta") for k, y in tensors.items()}


def _cotangents(outputs: Mapping[str, Tensor], backward: Any) -> list[Tensor | None]:
    wanting = [y.requires_grad for y in outputs.values()]
    listed = chosen(outputs, wanting, backward, lambda x: pytree.tree_leaves(sorted_keys(x)))
    return [
        None if x is None else private_copy(torch.as_tensor(x).detach().to(y.device, y.dtype))
        for x, y in zip(listed, outputs.values(), strict=True)
    ]


def _finished(tracer: Tracer, calls: Calls, tensors: Mapping[str, Tensor]) -> Trace:
    for name, y in tensors.items():
        if y.numel():
            kind = format_of(y.dtype)
            tracer.add_output(name, tracer(y), values_there(y), kind, name in calls.returned)
    if calls.is_on_gpu:  # Its data may be read on another stream.
        torch.cuda.current_stream().synchronize()
    given = calls.arguments.tensors | calls.state
    return tracer.finished(replace(calls, typed=tracer.typed), calls.gradients, given)
