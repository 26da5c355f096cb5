"""Runs a recipe if its guards hold, and the general kernel if not. Each fallback has a reason."""

import functools
from typing import cast

from verify.backends.base import Gpu, Grid, Launch
from verify.backends.layout import Layout
from verify.backends.memory import Memory
from verify.numerics.arrays import DeviceArray
from verify.numerics.formats import Arithmetic
from verify.operations.rowwise.routing import Route, Router, sharing
from verify.operations.scan.kernels import twin
from verify.operations.scan.plan.model import Model
from verify.operations.scan.plan.recipes import GENERAL, Build, Operand, Recipe
from verify.operations.scan.problem import Scan


def compile_build(gpu: Gpu, build: Build, arithmetic: Arithmetic) -> Launch:
    source = f"scan/{build.function}.cu"
    return gpu.kernel(source, build.function, build.threads, **build.macros(arithmetic))


def usable_blocks(launch: Launch) -> int:
    """The blocks that a multiprocessor holds; 0 if it spills registers or cannot be launched."""
    return 0 if launch.resources().local_bytes else launch.resident_blocks


class Dispatcher(Router):
    def __init__(
        self,
        problem: Scan,
        recipe: Recipe,
        model: Model | None,
        memory: Memory,
        overlap: bool = True,
    ) -> None:
        run = functools.partial(twin.scan, arithmetic=problem.arithmetic)
        description = "the CPU twin of sweep and general, which has their bits"
        super().__init__(problem, memory, Route(run, description))
        self._arithmetic, self._recipe = problem.arithmetic, recipe
        self._model, self._overlap = model, overlap

    def _guarded(self, x: DeviceArray, out: DeviceArray | None) -> Route:
        shared = "none" if out is None else sharing(x, out)
        if shared == "some":
            return self._guarded(x.copy("C"), out).on_a_copy()

        (rows, width), gpu = self._shape, cast(Gpu, self._memory.backend)
        new = Operand.laid_out(Layout(), rows, width, x.itemsize)
        source, target = _operand(x), new if out is None else _operand(out)
        recipe, refusal = self._recipe, None
        if recipe != GENERAL:
            refusal = recipe.refusal(width) or source.refusal("input") or target.refusal("output")
            refusal = refusal or ("the output is the input" if shared == "all" else None)
            if not refusal and not usable_blocks(self._compiled(gpu, recipe)):
                refusal = "on this GPU it spills registers, or cannot be launched"
        description = f"general in place of {recipe.name}: {refusal}" if refusal else recipe.name
        kernel = self._memory.kernel(self._compiled(gpu, GENERAL if refusal else recipe))
        if self._model and not refusal:
            description += self._staleness(self._model, gpu, kernel)

        launch = kernel.over(Grid(rows, overlap=self._overlap and gpu.has_clusters))
        strides = [n // x.itemsize for n in (source.pitch, target.pitch, source.step, target.step)]
        return Route(lambda x, y: launch(x.data.ptr, y.data.ptr, width, *strides), description)

    def _compiled(self, gpu: Gpu, recipe: Recipe) -> Launch:
        return compile_build(gpu, recipe.build(self._shape[1]), self._arithmetic)

    def _staleness(self, model: Model, gpu: Gpu, kernel: Launch) -> str:
        """A note if this GPU's size, or the kernel's occupancy, is not what the model recorded."""
        blocks = model.blocks(self._recipe, self._shape[1], self.kind.name)
        frozen = model.device.multiprocessors, blocks or kernel.resident_blocks
        found = gpu.multiprocessors, kernel.resident_blocks
        if frozen == found:
            return ""
        counts = "{} multiprocessors of {} blocks".format
        return f"; the model has {counts(*frozen)}, and here there are {counts(*found)}"


def _operand(array: DeviceArray) -> Operand:
    pitch, step = array.strides
    return Operand(array.data.ptr, pitch if len(array) > 1 else 0, step, array.itemsize)
