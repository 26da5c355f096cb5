"""Launches one of the arithmetics of kernels/filter/ under a schedule."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, cast

import numpy as np

from verify.arrays import Floats, Indices, Resident
from verify.backends.base import Gpu, Launch
from verify.backends.memory import Memory
from verify.operations.filter.layout import LONG_ROW, groups_of, segment_lengths, transposed
from verify.operations.filter.plan.tiling import Pattern, Tiling

# run(X, p, q) gives the planes of the result, or its one plane. See `Entries` for p and q.
Run = Callable[[Resident, float, float], Resident]
# term(X, k) stands in for X in the step of C_k.
Term = Callable[[Resident, int], Resident]

STEP_THREADS = 128
_CONSTANT_NUMBERS = 8000  # As tiles.cuh declares.
_SORTED_ROWS = 4096  # Rows are sorted by length within windows of so many, to keep X and Y local.
_UNEVEN = 2  # Rows are balanced if the longest of 16 neighbours averages this many times the mean.

TUNING: dict[str, int] = {}


class Program(NamedTuple):
    """An arithmetic with its data. kernels/filter/layout.cuh explains the terms."""

    source: str
    switches: Mapping[str, int]
    planes: int
    result_planes: int
    registers: tuple[int, int]  # Binary64 numbers in each lane of a total, and in a weight.
    pattern: Pattern
    entries: tuple[Floats, Floats, Floats]
    words: Floats  # Degrees by words by the two sides of C_k.
    numbers: Floats  # Degrees by 2.
    shape: tuple[int, int]  # Of X.
    fine: int | None = None  # None if no step is rough.
    apart: bool = False  # Whether a tile sums X C^T apart.

    @property
    def degree(self) -> int:
        return len(self.words) - 1

    @property
    def rows(self) -> int:
        return len(self.pattern.indptr) - 1

    def table(self) -> Floats:
        return np.hstack([self.numbers, transposed(self.words).reshape(len(self.words), -1)])

    def macros(self, lanes: int, **more: int) -> dict[str, int]:
        layout = {"channels": self.shape[1], "lanes": lanes, "scalar": self.words.shape[-1] == 1}
        return {**layout, **self.switches, **more}

    def upload(self, memory: Memory) -> list[Any]:
        """The arguments that both schedules take."""
        entries = [memory.input(f"word {n} of the entries", w) for n, w in enumerate(self.entries)]
        fine = self.degree + 1 if self.fine is None else self.fine
        return [*entries, memory.input("C", self.table()), self.rows, self.shape[0], fine]

    def allocator(self, memory: Memory) -> Callable[[bool], Resident]:
        """Makes a state, or the result."""
        state = (self.planes, self.rows, self.shape[1])
        result = (self.result_planes, *state[1:])[self.result_planes == 1 :]
        return lambda is_result: (
            memory.output("its output", result) if is_result else memory.output("its state", state)
        )


def on_gpu(program: Program, tiling: Tiling | None, memory: Memory) -> Run:
    return (tiling and by_tiles(program, tiling, memory)) or by_steps(program, memory)


def by_steps(program: Program, memory: Memory, term: Term | None = None) -> Run:
    channels, gpu = program.shape[1], cast(Gpu, memory.backend)
    lanes = TUNING.get("lanes", 1 if channels % 2 else 2)  # On an H100, two beat both one and four.
    units, joins, part_rows = _units(program.pattern.indptr)
    macros = program.macros(
        lanes,
        tiled=0,
        balanced=len(units) > 0,
        stream=TUNING.get("stream", 0),
        unroll=TUNING.get("unroll", 4),
    )
    launch = memory.kernel(
        gpu.kernel(program.source, "step", TUNING.get("threads", STEP_THREADS), **macros)
    )
    pattern = map(memory.input, ("row pointers", "column indices"), program.pattern)
    fixed = (*pattern, *program.upload(memory), part_rows)
    work = [(memory.input("its units", units), len(units) or program.rows)]
    work += [(memory.input("its long rows", joins), len(joins))] if part_rows else []
    allocate, groups = program.allocator(memory), channels // lanes

    def run(x: Resident, p: float, q: float) -> Resident:
        parts = memory.output("its parts", (program.planes, part_rows, channels))
        state, spare = allocate(False), allocate(False)
        for k in range(program.degree, -1, -1):
            first, factor = int(k == program.degree), term(x, k) if term else x
            out = spare if k or program.result_planes == program.planes > 1 else allocate(True)
            for joining, (listed, count) in enumerate([(x, program.rows)] if first else work):
                varying = (listed, count, factor, state, out, parts, k, first, joining)
                launch(count * groups, *fixed, p, q, *varying)
            state, spare = out, state
        return state

    return run


def _units(indptr: Indices) -> tuple[Indices, Indices, int]:
    """As steps.cuh reads them: those of the first launch and of the second; and how many parts.

    There are none if the rows are even enough as they are.
    """
    lengths, none = np.diff(indptr), np.empty((0, 3), np.int32)
    neighbours = np.maximum.reduceat(lengths, np.arange(0, len(lengths), 16))
    if lengths.max() <= LONG_ROW and neighbours.mean() + 2 <= _UNEVEN * (lengths.mean() + 2):
        return none, none, 0
    long, short = np.flatnonzero(lengths > LONG_ROW), np.flatnonzero(lengths <= LONG_ROW)
    long = long[np.argsort(-lengths[long], kind="stable")]
    sizes = segment_lengths(lengths[long])
    counts = -(-lengths[long] // sizes)
    firsts, parts = np.cumsum(counts) - counts, np.arange(counts.sum())
    owners = np.repeat(np.arange(len(long)), counts)
    starts = indptr[long][owners] + (parts - firsts[owners]) * sizes[owners]
    segments = [starts, np.minimum(sizes[owners], indptr[long + 1][owners] - starts), ~parts]
    short = short[
        np.argsort(
            short // TUNING.get("window", _SORTED_ROWS) * 128 - lengths[short], kind="stable"
        )
    ]
    units = np.hstack([segments, [indptr[short], lengths[short], short]])
    return (
        units.T.astype(np.int32),
        np.stack([firsts, counts, long], 1).astype(np.int32),
        len(parts),
    )


def by_tiles(program: Program, tiling: Tiling, memory: Memory) -> Run | None:
    """None if this GPU has too little shared memory."""
    gpu, table = cast(Gpu, memory.backend), program.table()
    threads, macros = tile_macros(program, tiling, gpu.has_fp64_tensor_cores)
    shared = 8 * macros["buffers"] * program.planes * tiling.capacity * program.shape[1]
    if shared > gpu.shared_bytes:
        return None
    constants = {"constant_table": table} if macros["constant"] else {}
    launch: Launch = memory.kernel(
        gpu.kernel(program.source, "tile_pass", threads, shared, constants, **macros)
    )
    tables = map(memory.input, ("its tiles' rows", "their shapes", "their sources"), tiling.tables)
    fixed = (len(tiling.keys) * threads, *tables, *program.upload(memory))
    fixed += (tiling.tables.sources.shape[1],)
    allocate = program.allocator(memory)
    bottoms = [*range(program.degree - tiling.depth, 0, -tiling.depth), 0]
    tops = [program.degree, *(bottom - 1 for bottom in bottoms[:-1])]
    passes = [(t, b, int(t == program.degree)) for t, b in zip(tops, bottoms, strict=True)]

    def run(x: Resident, p: float, q: float) -> Resident:
        state = x
        for steps in passes:
            out = allocate(not steps[1])
            launch(*fixed, p, q, x, state, out, *steps)
            state = out
        return state

    return run


def tile_macros(program: Program, tiling: Tiling, tensor_cores: bool) -> tuple[int, dict[str, int]]:
    """The threads of a block, and the parameters of tiles.cuh."""
    (indptr, indices), channels = program.pattern, program.shape[1]
    on_tensor_cores = program.apart and tensor_cores and program.words.shape[-1] % 8 == 0
    on_tensor_cores = TUNING.get("tensor", on_tensor_cores)
    groups = TUNING.get("groups", 4 if on_tensor_cores else groups_of(channels))
    lengths, (in_total, in_weight) = np.diff(indptr), program.registers
    places = tiling.capacity * groups
    owned = TUNING.get("owned", 2 if in_total * channels <= 8 * groups or places > 512 else 1)

    # A sample of the rows settles what is only a matter of speed.
    sample = np.arange(0, program.rows, 1 + program.rows // 4099)
    held = max(min(int(np.quantile(lengths[sample], 0.95, method="higher")), 12 // in_weight), 1)
    on_diagonal = [
        np.count_nonzero(indices[indptr[rows] + slot] == rows)
        for slot in range(held)
        for rows in [sample[lengths[sample] > slot]]
    ]
    shared = 8 * program.planes * tiling.capacity * channels
    more = {
        "tiled": 1,
        "stream": 0,
        "owned": owned,
        "held": held,
        "overflow": int(lengths.max() > held),
        "shortest": min(int(lengths.min()), held),
        "diagonal": int(np.argmax(on_diagonal)) if 2 * max(on_diagonal) > len(sample) else -1,
        "buffers": 2 if shared <= 1 << 15 else 1,
        "blocks": 1,
        "constant": groups == 1 and program.table().size <= _CONSTANT_NUMBERS,
        "dense": program.apart + on_tensor_cores,
    }
    more |= {key: value for key, value in TUNING.items() if key in more}
    return places // owned, program.macros(channels // groups, **more)
