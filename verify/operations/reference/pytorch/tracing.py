"""From a PyTorch function to a trace of its outputs, changed arguments and gradients."""

import contextlib
import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from verify.errors import InputError
from verify.graph.shortcuts import with_shortcuts
from verify.numerics.formats import FLOAT64, INTEGER, Format
from verify.operations.reference.pytorch.arguments import (
    Arguments,
    Function,
    attributes_kept,
    copies,
    named_tensors,
    state_of,
)
from verify.operations.reference.pytorch.calls import Calls, gradients, sorted_keys
from verify.operations.reference.pytorch.exits import Exits
from verify.operations.reference.pytorch.refusals import Refusal
from verify.operations.reference.pytorch.settings import while_tracing, with_autograd
from verify.operations.reference.pytorch.tensors import (
    format_of,
    private_copy,
    same_bits,
    values_there,
)
from verify.operations.reference.pytorch.tracer import Tracer
from verify.operations.reference.trace import Trace, TracedOutput
from verify.text import counted

_SEED = 0x5EED  # Of the cotangents. It is unlikely to be that of a test's own inputs.
_DESCRIBED = 4
_PATIENCE = 5000


class Like(NamedTuple):
    """As `backward`: random cotangents for the outputs that have one here. A scalar's is kept."""

    cotangents: Sequence[Tensor | None]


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
        floats = [
            own for own in (*arguments.tensors.values(), *state.values()) if own.is_floating_point()
        ]
        widest = max(
            (format_of(own.dtype) for own in floats),
            key=lambda kind: kind.precision,
            default=FLOAT64,
        )

        def kind_of(y: Tensor) -> Format:
            """The type in which a kernel returns it."""
            kind = format_of(y.dtype)
            return kind if kind is INTEGER else result or (widest if kind is FLOAT64 else kind)

        def attempt(patience: float) -> Trace | None:
            tracer = Tracer(widest is FLOAT64, patience)
            try:
                with while_tracing(), attributes_kept(function):
                    found = traced_part(tracer, function, arguments, state, backward, kind_of)
                return (
                    None if tracer.is_counting else _finished(tracer, *found, kind_of, bool(result))
                )
            except Refusal as refusal:
                raise InputError(f"the reference cannot be traced: {refusal}") from None
            finally:
                tracer.restore()

        # A long function is first only counted, so that one past the limit is refused quickly.
        traced = attempt(_PATIENCE) or attempt(math.inf)
        assert traced
        return traced


def _requiring(arguments: Arguments, state: Mapping[str, Tensor], backward: Any) -> list[str]:
    if backward is False:
        return arguments.requiring
    parameters = {name: own for name, own in state.items() if isinstance(own, nn.Parameter)}
    asked = [*arguments.requiring, *(name for name, own in parameters.items() if own.requires_grad)]
    return asked or [
        k for k, own in (arguments.tensors | parameters).items() if own.is_floating_point()
    ]


def traced_part(
    tracer: Tracer,
    function: Function,
    arguments: Arguments,
    state: dict[str, Tensor],
    backward: Any,
    kind_of: Callable[[Tensor], Format],
) -> tuple[Calls, dict[str, Tensor]]:
    """A refusal looks for the user's line below a function of this name."""
    if shared := state.keys() & arguments.tensors.keys():
        raise InputError(f"{shared.pop()!r} names both an argument and a part of the module")
    requiring = _requiring(arguments, state, backward)
    handed, own_state = arguments.handed(requiring), copies(state, requiring)
    for name, tensor in (handed.tensors | own_state).items():
        tracer.add_input(name, tensor)
    with Exits(tracer), tracer:
        tree = handed.call(function, own_state)
    returned = named_tensors("output", sorted_keys(tree))
    if any(
        isinstance(leaf, float) or hasattr(leaf, "__array__")
        for leaf in pytree.tree_leaves(tree)
        if not isinstance(leaf, Tensor)
    ):
        raise InputError("the reference must return tensors, and not Python's or NumPy's numbers")
    changed = {
        name: next((at for at, y in enumerate(returned.values()) if y is tensor), None)
        for name, tensor in handed.tensors.items()
        if tracer.is_written(tensor) or not same_bits(tensor, arguments.tensors[name])
    }
    tensors = returned | {name: handed.tensors[name] for name, at in changed.items() if at is None}

    cotangents: list[Tensor | None] = [None] * len(returned)
    made: dict[str, Tensor] = {}
    if backward is not False:
        cotangents = _cotangents(returned, backward)
        for at, (name, y) in enumerate(returned.items()):
            if (cotangent := cotangents[at]) is not None:
                is_drawn = backward is True or isinstance(backward, Like)
                cotangents[at] = _add_cotangent(tracer, name, cotangent, kind_of(y), is_drawn)
        captured = _named(function, tracer.captured_leaves())
        leaves = {name: (handed.leaves | own_state)[name] for name in requiring} | captured
        state = state | captured
        with Exits(tracer), tracer:
            found = gradients(list(returned.values()), cotangents, leaves)
        if not (made := {name: own for name, own in found.items() if own is not None}):
            raise InputError("backward is asked for, but no output of the reference has a gradient")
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


def _cotangents(outputs: Mapping[str, Tensor], given: Any) -> list[Tensor | None]:
    """NumPy draws them, so that they are the same on every device and with every PyTorch."""
    generator = np.random.default_rng(_SEED)

    def drawn(y: Tensor) -> Tensor:
        return torch.from_numpy(generator.standard_normal(tuple(y.shape)))

    if given is True:
        listed: list[Any] = [drawn(y) if y.requires_grad else None for y in outputs.values()]
    elif isinstance(given, Like):
        pairs = zip(given.cotangents, outputs.values(), strict=True)
        listed = [old if old is None or not y.ndim else drawn(y) for old, y in pairs]
    else:
        listed = pytree.tree_leaves(sorted_keys(given))
        wanting = [y.requires_grad for y in outputs.values()]
        if len(listed) == sum(wanting):
            listed = [listed.pop(0) if wants else None for wants in wanting]
        if len(listed) != len(outputs) or not all(
            own is None or isinstance(own, Tensor) for own in listed
        ):
            raise InputError(
                f"backward: expected True, False or {counted(sum(wanting), 'cotangent')}"
            )
    found: list[Tensor | None] = []
    for cotangent, (name, y) in zip(listed, outputs.items(), strict=True):
        if cotangent is not None and cotangent.shape != y.shape:
            raise InputError(
                f"backward: the cotangent of {name} has the shape {tuple(cotangent.shape)}, "
                f"not {tuple(y.shape)}"
            )
        found.append(
            None if cotangent is None else private_copy(cotangent.detach().to(y.device, y.dtype))
        )
    return found


def _finished(
    tracer: Tracer,
    calls: Calls,
    tensors: Mapping[str, Tensor],
    kind_of: Callable[[Tensor], Format],
    has_result: bool,
) -> Trace:
    numbers, outputs, typed = [], [], []
    for name, tensor in tensors.items():
        if not tensor.numel():
            continue
        kind = format_of(tensor.dtype)
        if kind is not INTEGER and name in calls.returned:
            typed += [name] if kind is kind_of(tensor) and not has_result else []
            kind = kind_of(tensor)
        numbers.append(tracer(tensor).to(kind).number)
        own, is_held = values_there(tensor), kind is format_of(tensor.dtype)
        outputs.append(TracedOutput(name, kind, own if is_held else kind.round(own)))
    if not outputs:
        raise InputError("the reference gives no tensor that has any elements")
    graph = tracer.builder.finish([*numbers, *(guard.node for guard in tracer.guards)])
    count = len(outputs) - sum(bool(own.numel()) for own in calls.gradients.values())
    is_narrow = any(own.format.itemsize <= 2 for own in outputs[:count])
    graph = with_shortcuts(graph, count, is_narrow, bool(calls.differentiated))
    calls = replace(calls, typed=typed)
    if calls.is_on_gpu:  # Its data may be read on another stream.
        torch.cuda.current_stream().synchronize()
    return Trace(graph, outputs, [guard.place for guard in tracer.guards], calls, _described(calls))


def _described(calls: Calls) -> str:
    parts = [
        f"{name} {str(own.dtype).removeprefix('torch.')}{list(own.shape)}"
        for name, own in (calls.arguments.tensors | calls.state).items()
    ]
    more = [f"and {len(parts) - _DESCRIBED} more"] if len(parts) > _DESCRIBED else []
    return ", ".join([*parts[:_DESCRIBED], *more]) + (
        ", with gradients" if calls.differentiated else ""
    )
