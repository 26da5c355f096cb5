"""Runs a recipe if its guards hold, and the general kernel if not. Each fallback has a reason."""

import functools
from collections.abc import Callable
from typing import NamedTuple, cast

from verify.arithmetic.formats import Arithmetic
from verify.arrays import Resident
from verify.backends.base import Gpu, Grid, Launch
from verify.backends.memory import Memory
from verify.layout import Layout
from verify.operations.rowwise.operands import sharing
from verify.operations.scan.kernels import twin
from verify.operations.scan.plan.model import Model
from verify.operations.scan.plan.recipes import ALIGNMENT, GENERAL, Build, Operand, Recipe
from verify.operations.scan.problem import Scan


def compile_build(gpu: Gpu, build: Build, arithmetic: Arithmetic) -> Launch:
    source = f"scan/{build.function}.cu"
    return gpu.kernel(source, build.function, build.threads, **build.macros(arithmetic))


def usable_blocks(launch: Launch) -> int:
    """On each multiprocessor; 0 if it spills registers, or cannot be launched."""
    return 0 if launch.resources().local_bytes else launch.resident_blocks


class _Route(NamedTuple):
    run: Callable[[Resident, Resident], None]
    words: str


class Dispatcher:
    """An `Applier`. A route is found once for each kind of operands, and then only looked up."""

    def __init__(
        self,
        problem: Scan,
        recipe: Recipe,
        model: Model | None,
        memory: Memory,
        overlap: bool = True,
    ) -> None:
        self.kind, self._dtype, self._shape = (
            problem.storage,
            problem.storage.dtype,
            problem.input.shape,
        )
        self._arithmetic, self._recipe, self._model = problem.arithmetic, recipe, model
        self._memory, self._overlap = memory, overlap
        self._on_gpu, self._routes = isinstance(memory.backend, Gpu), dict[object, _Route]()

    def __call__(self, x: Resident, out: Resident | None) -> list[Resident]:
        y = self._memory.output("its output", self._shape, self._dtype) if out is None else out
        self._route(x, out).run(x, y)
        return [y]

    def explain(self, x: Resident, out: Resident | None) -> str:
        return self._route(x, out).words

    def _route(self, x: Resident, out: Resident | None) -> _Route:
        if not self._on_gpu:
            run = functools.partial(twin.scan, arithmetic=self._arithmetic)
            return _Route(run, "the CPU twin of sweep and general, which has their bits")
        key: tuple[object, ...] = (x.strides, x.data.ptr % ALIGNMENT)
        if out is not None:
            key += (out.strides, out.data.ptr % ALIGNMENT, sharing(x, out))
        if (route := self._routes.get(key)) is None:
            route = self._routes[key] = self._guarded(x, out)
        return route

    def _guarded(self, x: Resident, out: Resident | None) -> _Route:
        shared = "none" if out is None else sharing(x, out)
        if shared == "some":
            inner = self._guarded(x.copy("C"), out)
            words = f"{inner.words}; on a copy of the input, which overlaps the output"
            return _Route(lambda x, y: inner.run(x.copy("C"), y), words)

        (rows, width), gpu = self._shape, cast(Gpu, self._memory.backend)
        source = _operand(x)
        target = (
            Operand.laid_out(Layout(), rows, width, x.itemsize) if out is None else _operand(out)
        )
        recipe, refusal = self._recipe, None
        if recipe != GENERAL:
            refusal = recipe.refusal(width) or source.refusal("input") or target.refusal("output")
            refusal = refusal or ("the output is the input" if shared == "all" else None)
            if not refusal and not usable_blocks(self._compiled(gpu, recipe)):
                refusal = "on this GPU it spills registers, or cannot be launched"
        words = f"general in place of {recipe.name}: {refusal}" if refusal else recipe.name
        kernel = self._memory.kernel(self._compiled(gpu, GENERAL if refusal else recipe))
        if self._model and not refusal:
            words += self._staleness(self._model, gpu, kernel)

        launch = kernel.over(Grid(rows, overlap=self._overlap and gpu.has_clusters))
        strides = [n // x.itemsize for n in (source.pitch, target.pitch, source.step, target.step)]
        return _Route(lambda x, y: launch(x.data.ptr, y.data.ptr, width, *strides), words)

    def _compiled(self, gpu: Gpu, recipe: Recipe) -> Launch:
        return compile_build(gpu, recipe.build(self._shape[1]), self._arithmetic)

    def _staleness(self, model: Model, gpu: Gpu, kernel: Launch) -> str:
        """A device's name does not settle its size, nor a compiler's use of registers."""
        blocks = (
            model.blocks(self._recipe, self._shape[1], self.kind.name) or kernel.resident_blocks
        )
        frozen, found = (
            (model.device.multiprocessors, blocks),
            (gpu.multiprocessors, kernel.resident_blocks),
        )
        counts = "{} multiprocessors of {} blocks".format
        return f"; the model has {counts(*frozen)}, and here there are {counts(*found)}" * (
            frozen != found
        )


def _operand(array: Resident) -> Operand:
    pitch, step = array.strides
    return Operand(array.data.ptr, pitch * (len(array) > 1), step, array.itemsize)
