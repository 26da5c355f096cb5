"""A function with its arguments, to be traced on them or on others, or saved."""

import contextlib
import dataclasses
import pickle
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from verify.checking.functions import watch
from verify.checking.functions.address import Address
from verify.checking.results import WrongResult
from verify.errors import InputError
from verify.graph.rounding import float_formats
from verify.numerics.arrays import Floats
from verify.numerics.formats import FLOAT32, Format
from verify.operations.reference import aliasing, saving
from verify.operations.reference.arrays.arguments import Arguments
from verify.operations.reference.arrays.calls import Calls
from verify.operations.reference.arrays.copies import format_of, laid_out, steps_of, values_of
from verify.operations.reference.arrays.front import Front, Output, arrays_in
from verify.operations.reference.arrays.recording import ArrayRecording
from verify.operations.reference.cotangents import Like
from verify.operations.reference.inputs import Given
from verify.operations.reference.memory import strides_for
from verify.operations.reference.refusals import refusals_as_errors, without_draws
from verify.operations.reference.signatures import Function
from verify.operations.reference.trace import Change, Trace, hash_of

_ULPS = 64


@dataclasses.dataclass
class ArraySource:
    front: Front
    function: Function
    arguments: Arguments
    result: Format | None
    requiring: Sequence[str] = ()  # Those whose gradients are judged, if not all floats'.
    address: str | None = None  # Of the function, if a case file named it.

    def __post_init__(self) -> None:
        arrays, leaves, fixed = self.arguments.arrays, self.arguments.leaves, self.arguments.fixed
        self.shapes: Mapping[str, tuple[int, ...]] = {k: x.shape for k, x in arrays.items()}
        self.opaque = [name for name, x in arrays.items() if not x.size or name in fixed]
        plain = {name: x for name, x in arrays.items() if name not in self.opaque}
        self.floats = [name for name in self.arguments.floats if name in plain]
        self.indices = [k for k, x in plain.items() if x.dtype.kind == "i" and x.itemsize >= 4]
        self.numbers = {k: own for k, own in leaves.items() if type(own) is int and k not in fixed}

    def first_trace(self, backward: Any) -> Trace:
        """It is made twice, since nothing else shows a draw from a generator of its own."""
        found = self._trace(backward)
        if hash_of(found.graph, "input") != hash_of(self._trace(backward).graph, "input"):
            raise InputError(
                "the reference is another function each time that it runs; if it draws random "
                "numbers, draw them first, and pass them in"
            )
        if self.front.is_traced_as_run and not self._runs_as(found):
            raise InputError(
                "the reference gives another result when it is traced; it may depend on the type "
                "or the address of an array, or on state that it changes"
            )
        if repeats := self.arguments.repeats:
            results = self._returned({}), self._returned(repeats)
            aliasing.require_same_result(repeats, found.graph, *results)
        return found

    def _runs_as(self, trace: Trace) -> bool:
        """To a few bits, since a sum's order may depend on where its terms lie in memory."""
        try:
            with self._closure_kept():
                results = self._calls.run(self.function, None)
        except WrongResult:
            return False
        tolerance = _ULPS * aliasing.coarsest_unit(trace.graph)
        return all(
            aliasing.is_close(y.format.round(values), y.own.reshape(values.shape), tolerance)
            for (values, _), y in zip(results, trace.outputs, strict=True)
        )

    def _returned(self, repeats: Mapping[str, str]) -> list[Floats]:
        """By a real run, in which those arguments are one array."""
        with self._closure_kept(), self.front.running():
            handed = self.front.handed(self.arguments)
            handed |= {name: handed[earlier] for name, earlier in repeats.items()}
            tree = self.arguments.call(self.function, handed, handed.values())
            return list(map(values_of, arrays_in(tree).values()))

    @contextlib.contextmanager
    def _closure_kept(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            for x in self._written:
                stack.callback(x.__setitem__, ..., x.copy())
            yield

    def _trace(self, backward: Any) -> Trace:
        front, arrays = self.front, self.arguments.arrays
        t = ArrayRecording(map(format_of, arrays.values()), self.result)
        wanted = [] if backward is False else list(self.requiring or self.arguments.floats)
        with refusals_as_errors(), without_draws():
            returned, changed, made, seeds, self._written = front.record(
                t, self.function, self.arguments, backward, wanted
            )
            t.require_ranges()
        gradients = {f"gradient of {name}": own for name, own in made.items()}
        outputs = returned | {k: y for k, y in changed.items() if isinstance(y, Output)} | gradients
        for name, (own, symbol) in outputs.items():
            if symbol:
                t.add_output(name, symbol, values_of(own), format_of(own), name in returned)
        self.returned = sum(bool(y.own.size) for k, y in outputs.items() if k not in gradients)
        like = {k: np.broadcast_to(np.zeros((), y.dtype), y.shape) for k, (y, _) in outputs.items()}
        places = {k: None if isinstance(at, Output) else at for k, at in changed.items()}
        self._calls = Calls(
            front,
            self.arguments,
            {k: like[k] for k in returned},
            like,
            places,
            wanted,
            seeds,
            t.typed,
        )
        found = t.finished(self._calls, gradients, arrays)
        # `flush` would also let a kernel drop the far larger subnormal numbers of float16 and fp8.
        is_wide = all(kind.tiny <= FLOAT32.tiny for kind in float_formats(found.graph))
        return found._replace(flushes=front.flushes and is_wide)

    def values(self, name: str) -> Floats:
        return values_of(self.arguments.arrays[name])

    def _arguments(self, change: Change) -> Arguments:
        changed: dict[str, Any] = dict(change.numbers)
        for name in {*change.arrays, *change.layouts}:
            old = self.arguments.arrays[name]
            new = change.arrays.get(name, old)
            steps = strides_for(old.shape, steps_of(old), new.shape, change.layouts.get(name))
            changed[name] = laid_out(new.astype(old.dtype), steps)
        return self.arguments.with_leaves(changed)

    def accepts(self, change: Change) -> bool:
        with _on_a_probe(), refusals_as_errors():
            self.front.try_out(self.function, self._arguments(change))
            return True
        return False

    def traced(self, change: Change) -> "tuple[Trace, ArraySource] | None":
        if change.has_wide_sums or (change.layouts and not self.front.has_strides):
            return None
        with _on_a_probe():
            source = dataclasses.replace(self, arguments=self._arguments(change))
            backward = Like(self._calls.seeds) if self._calls.differentiated else False
            return source._trace(backward), source
        return None

    def export(self) -> tuple[dict[str, object], dict[str, Any]]:
        found = Address.of(self.function)
        address = self.address or (found and found.absolute())
        trees, seeds = self.arguments.trees({}), self._calls.seeds
        keys, arrays = saving.case_keys(self.function, address, trees, seeds, self._given)
        return {"arrays": self.front.name} | keys, arrays

    def _given(self, name: str, x: Any) -> Given | None:
        if not isinstance(x, np.ndarray) or min(x.strides, default=0) < 0:
            return None
        wanted = self._calls.differentiated
        requires_grad = name in wanted if wanted and name in self.floats else None
        return Given(x, requires_grad, None if x.flags.c_contiguous else list(steps_of(x)))

    def save(self, folder: Path, keys: Mapping[str, object]) -> tuple[Path, str]:
        with self.front.running():
            if self.front.has_strides:
                placed = {k: _Strided(self.front, self.arguments, k) for k in self.shapes}
            else:
                placed = self.front.handed(self.arguments)
            arguments, seeds = self.arguments.rebuilt(placed), self._calls.cotangents()
            saving.write(file := folder / "probe.pkl", pickle.dumps, arguments, seeds, keys)
        return file, saving.replay(f'pickle.load(open("{file.as_posix()}", "rb"))')


@dataclasses.dataclass
class _Strided:
    """It is unpickled as that argument's array. An array's own pickle loses its strides."""

    front: Front
    arguments: Arguments
    name: str

    def __reduce__(self) -> tuple[Any, ...]:
        front = None if self.name in self.arguments.of_numpy else self.front
        return _unpickled, (front, array := self.arguments.arrays[self.name], steps_of(array))


def _unpickled(front: Front | None, array: Any, steps: Sequence[int]) -> Any:
    return front.placed(laid_out(array, steps)) if front else laid_out(array, steps)


@contextlib.contextmanager
def _on_a_probe() -> Iterator[None]:
    """A function that raises has only refused that input."""
    with (
        watch.running("the reference on a probe"),
        warnings.catch_warnings(action="ignore"),
        contextlib.suppress(Exception),
    ):
        yield
