"""Runs and traces a function of NumPy or CuPy. Both are traced on the host, as NumPy runs them."""

import contextlib
import importlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from verify.backends.poison import POISONED_COPIES
from verify.checking.protocol.plan import DeviceLost
from verify.errors import InputError
from verify.operations.reference.aliasing import require_apart
from verify.operations.reference.arrays.arguments import Arguments
from verify.operations.reference.arrays.copies import (
    Array,
    format_of,
    offset_of,
    private_copy,
    watched,
)
from verify.operations.reference.arrays.front import Front, Output, Recorded, returned_by_reference
from verify.operations.reference.arrays.recording import ArrayRecording
from verify.operations.reference.memory import BAND
from verify.operations.reference.numpy.traced import Traced
from verify.operations.reference.numpy.tracer import Tracer
from verify.operations.reference.signatures import Function


class NumPy(Front):
    name, is_traced_as_run = "numpy", True

    def placed(self, x: Array) -> Any:
        return private_copy(x, BAND)

    def record(
        self,
        t: ArrayRecording,
        function: Function,
        arguments: Arguments,
        backward: Any,
        differentiated: Sequence[str],
    ) -> Recorded:
        tracer = Tracer(t, self.name)
        with tracer.tracing():
            handed = {name: tracer.input(name, x) for name, x in arguments.arrays.items()}
            returned = returned_by_reference(traced_part(tracer, function, arguments, handed))
            # It is refused only now, since the function may have turned out to be JAX's.
            if backward is not False:
                raise InputError(
                    f"backward: {type(self).__name__} has no automatic differentiation; let the "
                    "reference return its gradients, or write it in JAX or PyTorch"
                )

            def output(y: Any) -> Output:
                own = y.array if isinstance(y, Traced) else np.asarray(y)
                return Output(own, tracer(y) if own.size else None)

            changed: dict[str, Output | int] = {}
            for name, x in handed.items():
                if x.memory.is_written:
                    places = [at for at, y in enumerate(returned.values()) if y is x]
                    changed[name] = places[0] if places else output(x)
            outputs, written = {k: output(y) for k, y in returned.items()}, tracer.scope.written
            require_apart(arguments.extents, tracer.scope.extents, [*changed, *written])
            return Recorded(outputs, changed, written=list(written.values()))

    def try_out(self, function: Function, arguments: Arguments) -> None:
        """By a trace, in which it cannot change the arrays that it finds for itself."""
        t = ArrayRecording(map(format_of, arguments.arrays.values()), None)
        self.record(t, function, arguments, False, ())


def traced_part(
    tracer: Tracer, function: Function, arguments: Arguments, handed: dict[str, Traced]
) -> Any:
    """A refusal looks for the user's line below a function of this name."""
    rebound = tracer.scope.reference(function)
    others = {k: tracer.scope.rebound(k, x) for k, x in arguments.leaves.items() if k not in handed}
    return arguments.call(rebound, others | handed, handed.values(), _watched)


def _watched(x: Any) -> Callable[[], bool]:
    return (lambda: x.memory.is_written) if type(x) is Traced else watched(x)


class CuPy(NumPy):
    name, is_on_gpu, is_traced_as_run = "cupy", True, False

    def placed(self, x: Array) -> Any:
        cupy, own = importlib.import_module("cupy"), private_copy(x, BAND)
        assert own.base is not None
        start = cupy.asarray(own.base).data + offset_of(own, own.base)
        return cupy.ndarray(own.shape, own.dtype, start, own.strides)

    @contextlib.contextmanager
    def running(self, results: Sequence[Array] = ()) -> Iterator[None]:
        """New arrays of the results' sizes start as NaN, and not as what an earlier run left."""
        cupy, blocks = importlib.import_module("cupy"), []
        with contextlib.suppress(MemoryError):  # Those that fitted are all that there is.
            for own in [*results] * POISONED_COPIES:
                blocks.append(cupy.full(own.nbytes, 0xFF, np.uint8))
        blocks.clear()
        try:
            yield
        finally:
            try:
                cupy.cuda.Device().synchronize()
            except cupy.cuda.runtime.CUDARuntimeError as error:
                raise DeviceLost.after(error) from error


FRONTS = {kind.name: kind for kind in (NumPy, CuPy)}
