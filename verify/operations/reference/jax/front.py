"""Runs and traces a JAX function, and differentiates it by `jax.vjp`."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import jax
import numpy as np

from verify.backends.libraries import jax_with_64_bits
from verify.errors import InputError, within
from verify.graph.symbols import Symbol
from verify.numerics.formats import INTEGER
from verify.operations.reference import cotangents
from verify.operations.reference.arrays import trees
from verify.operations.reference.arrays.arguments import Arguments
from verify.operations.reference.arrays.copies import (
    Array,
    format_of,
    is_array,
    is_narrow_scalar,
    values_of,
)
from verify.operations.reference.arrays.front import (
    Call,
    Front,
    Output,
    Recorded,
    arrays_in,
    returned_by_reference,
)
from verify.operations.reference.arrays.recording import ArrayRecording
from verify.operations.reference.holdings import arrays_held
from verify.operations.reference.jax.constants import numbers_as_written
from verify.operations.reference.jax.interpreter import Interpreter
from verify.operations.reference.jax.scope import require_no_numpy_arithmetic
from verify.operations.reference.recording import beyond_range
from verify.operations.reference.refusals import Refusal, line_of
from verify.operations.reference.signatures import Function

_NEEDS_VALUES = (jax.errors.JAXTypeError, jax.errors.JAXIndexError)


class Jax(Front):
    name, has_strides = "jax", False
    flushes = True  # XLA does on a CPU.

    def __init__(self, device: Any, needs_64_bits: bool) -> None:
        """With no device, arrays go to the one that is the default at the time."""
        self._device = device
        self._has_64_bits = needs_64_bits or jax.dtypes.canonicalize_dtype(float) == np.float64
        self.is_on_gpu = (device.platform if device else jax.default_backend()) == "gpu"

    @classmethod
    def beside(cls, leaves: Sequence[Any]) -> "Jax":
        """On the device of the first of JAX's arrays, or else on the default one."""
        arrays = [own for own in leaves if isinstance(own, jax.Array)]
        if any(isinstance(own, jax.core.Tracer) for own in arrays):
            raise InputError("the arguments have no values here; check outside jit, vmap and grad")
        first = arrays[0] if arrays else jax.numpy.zeros(())
        device = min(first.devices(), key=lambda own: own.id)
        return cls(device, any(own.dtype.name == "float64" for own in arrays))

    def running(self, results: Sequence[Array] = ()) -> AbstractContextManager[object]:
        return jax_with_64_bits() if self._has_64_bits else nullcontext()

    def as_taken(self, arguments: Arguments) -> Arguments:
        """In C order and, unless JAX has 64-bit types, in 32 bits. All floats become JAX's."""
        taken = {}
        for name, x in arguments.arrays.items():
            with self.running(), within(name):
                taken[name] = own = x.astype(jax.dtypes.canonicalize_dtype(x.dtype), order="C")
                if format_of(x) is INTEGER and (own != x).any():
                    raise beyond_range(own.dtype)
        found = arguments.with_leaves(taken)
        found.of_numpy = arguments.of_numpy - arguments.floats.keys()
        return found

    def placed(self, x: Array) -> Any:
        return jax.device_put(x.copy(), self._device)

    def handed(self, arguments: Arguments) -> dict[str, Any]:
        found = super().handed(arguments)
        return found | {name: _weakly_typed(found[name]) for name in arguments.weak}

    def with_gradients(
        self, call: Call, handed: Mapping[str, Any], names: Sequence[str], seeds: Sequence[Any]
    ) -> tuple[list[Any], list[Any]]:
        if not names:
            return call(handed), []

        def seeded(*leaves: Any) -> tuple[list[Any], list[Any]]:
            outputs = call({**handed, **dict(zip(names, leaves, strict=True))})
            return [y for y, seed in zip(outputs, seeds, strict=True) if seed is not None], outputs

        ys, pull_back, outputs = jax.vjp(seeded, *(handed[name] for name in names), has_aux=True)
        pairs = zip(ys, (own for own in seeds if own is not None), strict=True)
        return outputs, list(pull_back([jax.numpy.array(seed, y.dtype) for y, seed in pairs]))

    def try_out(self, function: Function, arguments: Arguments) -> None:
        with self.running():
            handed = self.handed(arguments)
            floats = {name: handed[name] for name in arguments.floats}
            jax.eval_shape(lambda own: arrays_in(arguments.call(function, handed | own)), floats)

    def record(
        self,
        t: ArrayRecording,
        function: Function,
        arguments: Arguments,
        backward: Any,
        differentiated: Sequence[str],
    ) -> Recorded:
        """It first runs for real, so that its own errors are raised and its caches are filled."""

        def call(handed: Mapping[str, Any]) -> list[Any]:
            return list(arrays_in(arguments.call(function, handed)).values())

        with self.running(), jax.default_matmul_precision("highest"):
            returned = returned_by_reference(arguments.call(function, self.handed(arguments)))
            seeds = {} if backward is False else _seeds(t, returned, backward)
            if backward is not False and not (differentiated and seeds):
                raise InputError(cotangents.NO_GRADIENT)
            if backward is not False:
                _require_no_hidden_floats(arguments)
            # Only floats are traced, so a function may read its integers, as it does without `jit`.
            floats, placed = arguments.floats, self.handed(arguments)
            for name, x in arguments.leaves.items():
                if is_narrow_scalar(x):  # As one of JAX's, so that its arithmetic is traced.
                    placed[name] = self.placed(np.array(x))
            require_no_numpy_arithmetic(function, arguments, placed)

            def whole(leaves: Sequence[Any], given: Sequence[Any]) -> list[Any]:
                handed = placed | dict(zip(floats, leaves, strict=True))
                by_name = dict(zip(seeds, given, strict=True))
                listed = [by_name.get(name) for name in returned]
                outputs, gradients = self.with_gradients(call, handed, differentiated, listed)
                return [*outputs, *gradients]

            given = [placed[name] for name in floats], list(seeds.values())
            inputs = [t.input(name, x) if x.size else x for name, x in floats.items()]
            inputs += [_cotangent(t, k, x, returned[k]) if x.size else x for k, x in seeds.items()]
            lowered = Interpreter(t).outputs(_jaxpr(whole, *given), inputs)
            own = whole(*given) if seeds else returned.values()
            found = list(map(Output, map(np.asarray, own), lowered))
        return Recorded(
            dict(zip(returned, found, strict=False)),
            {},
            dict(zip(differentiated, found[len(returned) :], strict=True)),
            [seeds.get(name) for name in returned],
        )


def _weakly_typed(x: Any) -> Any:
    return jax.lax.convert_element_type_p.bind(x, new_dtype=x.dtype, weak_type=True, sharding=None)


def _require_no_hidden_floats(arguments: Arguments) -> None:
    others = {k: x for k, x in arguments.leaves.items() if k not in arguments.arrays}
    for name, x in arrays_held(others).items():
        if is_array(x) and jax.numpy.issubdtype(x.dtype, np.floating):
            raise InputError(
                f"backward: {name} is in an object that is no pytree, so its gradient cannot be "
                "judged; pass it as an argument, or in a dict or a dataclass"
            )


def _jaxpr(function: Function, *given: Any) -> Any:
    try:
        with numbers_as_written():
            return jax.make_jaxpr(function)(*given)
    except _NEEDS_VALUES as error:
        raise Refusal(
            f"{type(error).__name__}: data leaves the trace, as by float(), np.asarray(), `if` or "
            "a mask as an index; write the function so that jax.jit takes it, and give lengths as "
            "Python's or NumPy's integers",
            line_of(error),
        ) from None


def _seeds(t: ArrayRecording, returned: Mapping[str, Any], backward: Any) -> dict[str, Array]:
    """The cotangents, by output. One that is drawn has the type of a kernel's output."""
    wanting = [format_of(y) is not INTEGER for y in returned.values()]
    listed = cotangents.chosen(
        returned, wanting, backward, lambda x: [*trees.named("", x).values()]
    )
    found = {}
    for (name, y), x, wants in zip(returned.items(), listed, wanting, strict=True):
        if x is not None and wants:
            values, kind = values_of(x), t.returned_as(format_of(y))
            found[name] = format_of(y).store(
                kind.round(values) if cotangents.is_drawn(backward) else values
            )
    return found


def _cotangent(t: ArrayRecording, name: str, x: Array, y: Any) -> Symbol:
    """A kernel gets it in the type of its own output, which may be narrower than ours."""
    kind = t.returned_as(format_of(y))
    if not kind.contains(format_of(x)) and kind.holds(values := values_of(x)):
        x = kind.store(values)
    return t.input(f"cotangent of {name}", x).to(kind).to(t.kind(y.dtype))
