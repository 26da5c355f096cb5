"""Calls a user's function on private copies of the inputs, and takes its results."""

import functools
import inspect
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse

from verify.backends import exchange
from verify.backends.layout import Strides
from verify.backends.libraries import Library
from verify.backends.memory import GuardedMemory, Memory
from verify.backends.modes import Modes
from verify.backends.poison import poisoned_heap
from verify.checking.case import Case
from verify.checking.functions.address import Address, Function, source_file
from verify.checking.functions.running import users_code
from verify.checking.protocol.plan import Argument, Plan
from verify.checking.protocol.problem import Input, OutputSpec, Problem, Result
from verify.checking.results import Results, WrongResult, as_result
from verify.errors import InputError, within
from verify.io.listing import is_same_matrix

_GATHERING = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


class Caller:
    address: Address | None  # Where a new process would find the function.

    def __init__(self, kernel: Function | Address, library: Library, case: Case) -> None:
        """For the case and its probes, which have the same arguments and type."""
        self.library, self._modes, self._opened = library, Modes(), ExitStack()
        # Tensors from Python stay where the user put them. A case file's go to the backend.
        self._device = library.backend.name if case.files else None
        formats = [own.format for own in case.problem.inputs.values()]
        formats += [own.format for own in case.problem.outputs]
        self._widest = max(formats, key=lambda kind: kind.precision)
        offered = case.plan().calls()[0].keys()
        if isinstance(kernel, Address):
            self.name, self.address, self.source = str(kernel), kernel, kernel.file
            with self._running("while it was imported", importing=True):
                if isolated := case.plan().isolated(kernel, library.backend.name):
                    self.function = self._opened.enter_context(isolated)
                else:
                    self.function = kernel.load(case.problem.reference).function
        else:
            self.name = getattr(kernel, "__qualname__", type(kernel).__name__)
            self.address, self.source, self.function = Address.of(kernel), None, kernel
        self.source = self.source or source_file(self.function)
        self._positional, self.named = list[str](), list[str]()
        if not case.plan().own_calls():
            with within(self.name):
                self._positional, self.named = _parameters(self.function, offered)

    def close(self) -> None:
        """Ends the function's own process, if it has one."""
        self._opened.close()

    def run(self, plan: Plan, occasion: str = "") -> Results:
        """Once for each call that the plan lists."""
        calls, outputs = plan.calls(), list[Result]()
        share = len(plan.problem.outputs) // len(calls)
        try:
            if own := plan.own_calls():
                with self._running(occasion):
                    return Results(own.run(self.function, self._device), [], is_external=True)
            for arguments in calls:
                outputs += self._call(
                    arguments, plan.problem.outputs[len(outputs) :][:share], occasion
                )
        except WrongResult as wrong:
            return Results([], [f"the kernel {wrong}"])
        return Results(outputs, [], is_external=True)

    def layout_notes(self, problem: Problem) -> Iterator[str]:
        """Where the function is handed another layout than the plain one."""
        for name, given in problem.inputs.items():
            if name in self.named and given.as_given is not None:
                yield f"{name} is handed over as given: unsorted, or with repeats or stored zeros"
            elif (
                name in self.named
                and self.library.has_strides
                and isinstance(given.layout, Strides)
            ):
                how = f"strides {given.layout.steps} and an offset of {given.layout.offset}"
                yield f"{name} is handed over as given, with {how}, in elements"

    def _call(
        self, arguments: Mapping[str, Argument], specs: Sequence[OutputSpec], occasion: str
    ) -> list[Result]:
        memory, count = GuardedMemory(self.library.backend), len(specs)
        handed = self._handed(arguments, memory)
        matrices = [n for n in handed if issparse(getattr(arguments[n], "values", None))]
        before = [[part.copy() for part in self._parts(handed[name])] for name in matrices]
        self.library.backend.synchronize()
        with self._running(occasion), poisoned_heap():
            returned, parts = self._bound(handed)()
            self.library.backend.synchronize()

        breaches = memory.breaches()
        for name, was in zip(matrices, before, strict=True):
            if not is_same_matrix(was, self._parts(handed[name])):
                breaches.append(f"changed its input {name}")
        if breaches:
            raise WrongResult(" and ".join(breaches))
        if len(parts) != count or not all(map(exchange.is_array, parts)):
            wanted = "an array" if count == 1 else f"a tuple of {count} arrays"
            raise WrongResult(f"returned {_described(returned)}, not {wanted}")
        try:
            return [as_result(*pair, "returned") for pair in zip(specs, parts, strict=True)]
        except InputError as error:
            raise WrongResult(f"returned the wrong type: {error}") from None

    def _bound(self, handed: Mapping[str, Any]) -> Callable[[], tuple[Any, list[Any]]]:
        """Its calls give what the function returned, and that as a list."""
        by_place = [handed[name] for name in self._positional]
        by_name = {name: value for name, value in handed.items() if name not in self._positional}

        def call() -> tuple[Any, list[Any]]:
            returned = self.function(*by_place, **by_name)
            parts = list(returned) if isinstance(returned, tuple | list) else [returned]
            for part in parts:  # Work that is still queued is the kernel's too, with its errors.
                if hasattr(part, "block_until_ready"):
                    part.block_until_ready()
            return returned, parts

        return call

    def resident(
        self, plan: Plan
    ) -> tuple[Callable[[], list[Any]], Callable[[], AbstractContextManager[None]]]:
        """For timing: all of the plan's calls on the same arrays, and the scope to run them in."""
        memory = GuardedMemory(self.library.backend)  # For its private copies.
        calls = [self._bound(self._handed(arguments, memory)) for arguments in plan.calls()]
        scope = functools.partial(self._running, "while it was timed")
        return lambda: [part for call in calls for part in call()[1]], scope

    def _handed(self, arguments: Mapping[str, Argument], memory: Memory) -> dict[str, Any]:
        """Private copies of those that the function takes, in its library."""
        with self.library.active(self._widest):
            return {name: self._copy(name, arguments[name], memory) for name in self.named}

    def _copy(self, name: str, given: Argument, memory: Memory) -> Any:
        if not isinstance(given, Input):
            return given
        values, kind, layout, as_given = given
        if not isinstance(values, np.ndarray):
            a = values if as_given is None else as_given
            return self.library.sparse((kind.store(a.data), a.indices, a.indptr), a.shape)
        dense = functools.partial(self.library.dense, name, memory=memory)
        if not isinstance(layout, Strides):
            return layout.placed(kind.store(values), dense)
        if self.library.has_strides:
            return self.library.strided(name, kind.store(values), layout, memory)
        return dense(kind.store(values))

    def _parts(self, matrix: Any) -> list[NDArray[Any]]:
        return list(map(exchange.to_host, self.library.watched(matrix)))

    @contextmanager
    def _running(self, occasion: str, importing: bool = False) -> Iterator[None]:
        activity = f"the kernel {self.name} {occasion}".strip()
        ours = (WrongResult, InputError) if importing else (WrongResult,)
        with (
            users_code(activity, self.source, ours),
            self.library.active(self._widest),
            self._modes.entered(),
        ):
            yield


def _parameters(function: Function, offered: Collection[str]) -> tuple[list[str], list[str]]:
    """Those that go by position, and all that the function is handed."""
    if len(offered) == 1:
        _require_one_argument(function)
        return list(offered), list(offered)
    try:
        parameters: Sequence[inspect.Parameter] = list(
            inspect.signature(function).parameters.values()
        )
    except (TypeError, ValueError):
        raise InputError("its arguments have no names; wrap it in a Python function") from None
    for parameter in parameters:
        needed = parameter.default is parameter.empty and parameter.kind not in _GATHERING
        if needed and parameter.name not in offered:
            raise InputError(
                f"it has an argument {parameter.name!r}, but this case offers only "
                f"{', '.join(offered)}, each by that name"
            )
    positional = [p.name for p in parameters if p.kind is p.POSITIONAL_ONLY and p.name in offered]
    takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters)
    names = {p.name for p in parameters if p.kind not in _GATHERING}
    return positional, [name for name in offered if takes_any or name in names]


def _require_one_argument(function: Function) -> None:
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):  # A compiled function may have none.
        return
    try:
        signature.bind(None)
    except TypeError as error:
        raise InputError(f"it is called as f(x), but {error}; wrap it in a function") from None


def _described(returned: object) -> str:
    if isinstance(returned, tuple | list):
        kinds = ", ".join(type(item).__name__ for item in returned[:8])
        return f"a {type(returned).__name__} of {len(returned)} items ({kinds})"
    return "None" if returned is None else f"one {type(returned).__name__}"
