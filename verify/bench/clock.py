"""Takes samples of work on resident data."""

import gc
import random
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

import numpy as np

from verify.backends.base import Backend, Gpu
from verify.bench.report import CONDITIONS
from verify.progress import silenced, track

BLOCKS = 5
_PILOT_SAMPLES, _PAIRED_ROUNDS = 7, 21
# These two are for a block of the main condition, and for a block of any other.
_SAMPLES = (31, 7)
_BLOCK_TIME = (10**9, 10**8)  # In nanoseconds. Work that would take longer gets fewer samples.


class Work(NamedTuple):
    run: Callable[[], object]
    conditions: Sequence[str]
    scope: Callable[[], AbstractContextManager[object]] = nullcontext  # Around each block.
    batches: Mapping[str, tuple[Callable[[], object], int]] = {}  # Each with its number of calls.


class Clock:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._buffers = backend.xp.ones((2, 2 * backend.cache_bytes // 8), np.float64)
        self.conditions = [c for c in CONDITIONS if isinstance(backend, Gpu) or "event" not in c]
        self.copy_bytes: int = self._buffers.nbytes  # Read and written.

    def copy(self) -> None:
        """Copy far more than the cache holds. This measures the bandwidth, and evicts the cache."""
        self._buffers[0] = self._buffers[1]

    def block(self, work: Work, condition: str, count: int) -> list[int]:
        """Take `count` samples in a row, with garbage collection off."""
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            with work.scope(), silenced():
                if condition in work.batches:
                    run, calls = work.batches[condition]
                    run()
                    return [max(self._sample(run, "event") // calls, 1) for _ in range(count)]
                return [self._sample(work.run, condition) for _ in range(count)]
        finally:
            if was_collecting:
                gc.enable()

    def _sample(self, run: Callable[[], object], condition: str) -> int:
        backend, synchronize = self._backend, self._backend.synchronize
        if "evicted" in condition:
            self.copy()
        synchronize()
        if "event" in condition and isinstance(backend, Gpu):
            return max(backend.interval(run), 1)
        start = time.perf_counter_ns()
        _kept = run()  # Freeing the result is not part of the time.
        synchronize()
        return max(time.perf_counter_ns() - start, 1)

    def pilot(self, work: Work) -> list[int]:
        """Take a few samples to choose candidates by, after one call that only warms up."""
        (first,) = self.block(work, CONDITIONS[0], 1)
        return self.block(work, CONDITIONS[0], min(_PILOT_SAMPLES, 1 + _BLOCK_TIME[0] // first))

    def confirm(
        self, works: Mapping[int, Work], pilots: Mapping[int, list[int]], seed: int
    ) -> dict[int, dict[str, list[list[int]]]]:
        """Fresh samples, in blocks that are shuffled so that drift favours none."""
        found = {n: {c: list[list[int]]() for c in work.conditions} for n, work in works.items()}
        order, shuffler = list(works), random.Random(seed)
        for _ in track(range(BLOCKS), "Timing"):
            shuffler.shuffle(order)
            for n in order:
                each = round(statistics.median(pilots[n]))
                if each < _BLOCK_TIME[1]:  # Warm the caches, which other work left cold.
                    self.block(works[n], CONDITIONS[0], 1)
                for condition, blocks in found[n].items():
                    other = condition != CONDITIONS[0]
                    calls = works[n].batches.get(condition, (None, 1))[1]
                    count = min(_SAMPLES[other], 1 + _BLOCK_TIME[other] // (each * calls))
                    blocks.append(self.block(works[n], condition, count))
        return found

    def paired(self, work: Work, baseline: Work, condition: str, seed: int) -> list[int]:
        """Each round's time less the baseline's, in a shuffled order and after a warming call."""
        found, order, shuffler = [], [(1, work), (-1, baseline)], random.Random(seed)
        for _ in range(_PAIRED_ROUNDS):
            shuffler.shuffle(order)
            found.append(sum(sign * self.block(own, condition, 2)[1] for sign, own in order))
        return found
