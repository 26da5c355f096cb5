"""Launches a step function of kernels/filter/ on a GPU: once for each degree, or in tiles."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, cast

import numpy as np

from verify.backends.base import Gpu, Launch
from verify.backends.memory import Memory
from verify.numerics.arrays import DeviceArray, Floats, Indices
from verify.numerics.kept import kept
from verify.operations.filter.layout import groups_of, transposed
from verify.operations.filter.plan.tiling import Pattern, Tiling
from verify.operations.filter.plan.units import interleaved, units_of

# run(X, p, q) gives the planes of the result, or its one plane. Each .cu file defines p and q.
Run = Callable[[DeviceArray, float, float], DeviceArray]
# term(X, k) stands in for X in the step of C_k.
Term = Callable[[DeviceArray, int], DeviceArray]
# watch(k, state) sees the result of the step of C_k.
Watch = Callable[[int, DeviceArray], None]

STEP_THREADS = 128
_FEW_TILES = 128  # Fewer tiles leave multiprocessors idle, so each tile gets more threads.
_MOST_STAGED = 12 << 10  # The most bytes of coefficients that a block copies to shared memory.


class Program(NamedTuple):
    """A step function with its data. kernels/filter/layout.cuh explains the terms."""

    source: str
    switches: Mapping[str, int]
    planes: int
    result_planes: int
    registers: tuple[int, int]  # Binary64 numbers in each lane of a total, and in a weight.
    pattern: Pattern
    entries: tuple[Floats, Floats, Floats]
    words: Floats  # Degrees by words by the two sides of C_k.
    numbers: Floats  # Degrees by 2.
    shape: tuple[int, int]  # The rows of X, and the channels of a state.
    fine: int | None = None  # Steps from this degree up are less precise. None if all are alike.
    apart: bool = False  # Whether a tile sums X C^T separately from the sparse products.
    recurrent: bool = False  # Whether the steps are Clenshaw's.

    @property
    def degree(self) -> int:
        return len(self.words) - 1

    @property
    def rows(self) -> int:
        return len(self.pattern.indptr) - 1

    def table(self) -> Floats:
        return np.hstack([self.numbers, transposed(self.words).reshape(len(self.words), -1)])

    def macros(self, lanes: int, **more: int) -> dict[str, int]:
        channels, scalar = self.shape[1], self.words[0, 0].size == 1
        inputs = channels if scalar else self.words.shape[-1]
        layout = {"channels": channels, "inputs": inputs, "lanes": lanes, "scalar": scalar}
        return {**layout, "recurrent": self.recurrent, **self.switches, **more}

    def upload(self, memory: Memory) -> list[Any]:
        """Upload the data, and return the members of the CUDA structure `Common`."""
        entries = [memory.input(f"word {n} of the entries", w) for n, w in enumerate(self.entries)]
        fine = self.degree + 1 if self.fine is None else self.fine
        return [*entries, memory.input("C", self.table()), self.rows, self.shape[0], fine]

    def shapes(self) -> tuple[tuple[int, ...], ...]:
        """The shapes of a state and of the result. A single plane has no leading axis."""
        plane = (self.rows, self.shape[1])
        return tuple(plane if n == 1 else (n, *plane) for n in (self.planes, self.result_planes))


def on_gpu(program: Program, tiling: Tiling | None, memory: Memory) -> Run:
    return (tiling and by_tiles(program, tiling, memory)) or by_steps(program, memory)


def by_steps(
    program: Program, memory: Memory, term: Term | None = None, watch: Watch | None = None
) -> Run:
    channels, gpu = program.shape[1], cast(Gpu, memory.backend)
    lanes = 1 if channels % 2 else 2  # On an H100, two beat both one and four.
    units, joins, part_rows = kept(
        program.pattern.indptr, "units", lambda: units_of(program.pattern.indptr)
    )
    indptr, arrays = program.pattern.indptr, list[Any]((program.pattern.indices, *program.entries))
    if len(units):
        units, sources = kept(indptr, "interleaved", functools.partial(interleaved, units))
        arrays = [_taken(own, sources) if len(own) else own for own in arrays]
    indices, first, second, third = arrays
    program = program._replace(entries=(first, second, third))

    def compiled(joining: bool) -> Launch:
        macros = step_macros(program, lanes, len(units) > 0, joining)
        return memory.kernel(gpu.kernel(program.source, "step", STEP_THREADS, **macros))

    pattern = map(memory.input, ("row pointers", "column indices"), (indptr, indices))
    fixed, groups = (*program.upload(memory), *pattern), channels // lanes
    work = [(compiled(False), memory.input("its units", units), len(units) or program.rows)]
    if part_rows:
        work += [(compiled(True), memory.input("its long rows", joins), len(joins))]
    sweeps = [
        [
            (launch, count * groups, gpu.packed(*fixed, listed, part_rows, count, k, first))
            for launch, listed, count in ([(work[0][0], 0, program.rows)] if first else work)
        ]
        for k in range(program.degree + 1)
        for first in [k == program.degree]
    ]
    state_shape, result_shape = program.shapes()

    def run(x: DeviceArray, p: float, q: float, _alive: object = (fixed, work)) -> DeviceArray:
        parts = memory.output("its parts", (program.planes, part_rows, channels))
        state, spare = (memory.output("its state", state_shape) for _ in range(2))
        for k in range(program.degree, -1, -1):
            factor = term(x, k) if term else x
            can_reuse = k > 0 or result_shape == state_shape
            out = spare if can_reuse else memory.output("its output", result_shape)
            for launch, threads, sweep in sweeps[k]:
                launch(threads, sweep, p, q, factor, state, out, parts)
            state, spare = out, state
            if watch:
                watch(k, state)
        return state

    return run


def _taken(array: DeviceArray, sources: Indices) -> DeviceArray:
    """The sources are kept too, so that no other array gets their id."""
    return kept(array, id(sources), lambda: (array[sources], sources))[0]


def step_macros(program: Program, lanes: int, balanced: bool, joining: bool) -> dict[str, int]:
    """The parameters of steps.cuh. Sizes here and below were measured on an H100."""
    is_light = program.registers == (1, 1)
    more = {"batch": 4 if is_light else 2, "blocks": 8 if is_light else 4, "joining": joining}
    return program.macros(lanes, tiled=0, staged=0, balanced=balanced, **more)


def by_tiles(program: Program, tiling: Tiling, memory: Memory) -> Run | None:
    """Run several degrees in each launch. None if this GPU has too little shared memory."""
    gpu = cast(Gpu, memory.backend)
    threads, macros = tile_macros(program, tiling, gpu.has_fp64_tensor_cores)
    shared = 8 * macros["buffers"] * program.planes * tiling.capacity * program.shape[1]
    shared += _record_bytes(program, tiling) if macros["staged"] else 0
    if shared > gpu.shared_bytes:
        return None
    launch = memory.kernel(gpu.kernel(program.source, "tile_pass", threads, shared, **macros))
    tables = map(memory.input, ("its tiles' rows", "their shapes", "their sources"), tiling.tables)
    fixed = (*program.upload(memory), *tables, tiling.tables.sources.shape[1])
    total, (state_shape, result_shape) = len(tiling.keys) * threads, program.shapes()
    if program.recurrent:
        state_shape = (2 * program.planes, program.rows, program.shape[1])
    passes = []
    for top, bottom in tiling.passes(program.degree):
        steps = gpu.packed(*fixed, top, bottom, top == program.degree)
        passes.append((steps, state_shape if bottom else result_shape))

    def run(x: DeviceArray, p: float, q: float, _alive: object = fixed) -> DeviceArray:
        state = x
        for steps, shape in passes:
            out = memory.output("its output", shape)
            launch(total, steps, p, q, x, state, out)
            state = out
        return state

    return run


def _record_bytes(program: Program, tiling: Tiling) -> int:
    return int(program.table()[: tiling.depth + 1].nbytes)


def tile_macros(program: Program, tiling: Tiling, tensor_cores: bool) -> tuple[int, dict[str, int]]:
    """The threads of a block, and the parameters of tiles.cuh."""
    (indptr, indices), channels = program.pattern, program.shape[1]
    on_tensor_cores = program.apart and tensor_cores and program.words.shape[-1] % 8 == 0
    groups = 4 if on_tensor_cores else groups_of(channels)
    lengths, (in_total, in_weight) = np.diff(indptr), program.registers

    # These choices affect only speed, so a sample of the rows is enough.
    sample = np.arange(0, program.rows, 1 + program.rows // 4099)
    held = max(min(int(np.quantile(lengths[sample], 0.95, method="higher")), 12 // in_weight), 1)
    on_diagonal = [
        np.count_nonzero(indices[indptr[rows] + slot] == rows)
        for slot in range(held)
        for rows in [sample[lengths[sample] > slot]]
    ]
    # Rows of one thread share their coefficients, so it takes as many as its registers hold.
    places, is_light = tiling.capacity * groups, in_total * channels <= 4 * groups
    owned = (4 if held <= 2 else 1) if is_light else 2
    if len(tiling.keys) < _FEW_TILES or channels > 4 * groups:
        owned = 1
    owned = min(max(owned, places // (1024 if is_light else 512)), tiling.capacity // 32)
    shared = 8 * program.planes * tiling.capacity * channels
    more = {
        "tiled": 1,
        "balanced": 0,
        "stacked": program.rows > program.shape[0],
        "owned": owned,
        "held": held,
        "overflow": int(lengths.max() > held),
        "shortest": min(int(lengths.min()), held),
        "diagonal": int(np.argmax(on_diagonal)) if 2 * max(on_diagonal) > len(sample) else -1,
        "buffers": 2 if shared <= 1 << 15 else 1,
        "blocks": max((512 if in_total <= 2 else 384) * owned // places, 1) if owned == 2 else 1,
        "staged": _record_bytes(program, tiling) <= _MOST_STAGED,
        "dense": 2 if on_tensor_cores else 1 if program.apart else 0,
    }
    return places // owned, program.macros(channels // groups, **more)
