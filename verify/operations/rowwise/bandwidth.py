"""The bandwidth reference: an elementwise pass that moves the same bytes as a kernel."""

import functools
from collections.abc import Callable, Iterator
from typing import cast

import numpy as np

from verify.backends.base import Gpu, Grid
from verify.backends.memory import Memory
from verify.checking.protocol.kernels import Candidate
from verify.numerics.arrays import DeviceArray
from verify.operations.rowwise.problem import RowProblem

NAME, OVERLAPPED = "elementwise pass", "elementwise pass, overlapped"
_SHAPES = ((128, 1), (256, 1), (256, 2), (256, 4))  # Threads, and 16-byte words for each.


def candidates(problem: RowProblem, gpu: Gpu) -> Iterator[Candidate]:
    for overlap in (False, True) if gpu.has_clusters else (False,):
        for threads, words in _SHAPES:
            build = functools.partial(_bind, problem, threads, words, overlap)
            name = OVERLAPPED if overlap else NAME
            yield Candidate(name, f"{threads} threads x {words}", build, is_bandwidth=True)


def _bind(
    problem: RowProblem, threads: int, words: int, overlap: bool, memory: Memory
) -> Callable[[], list[DeviceArray]]:
    count = -(-problem.input.size * problem.storage.itemsize // 16)
    x = memory.input("x", np.random.default_rng(0).integers(1 << 62, size=(count, 2)))
    kernel = cast(Gpu, memory.backend).kernel("copy.cu", "copy", threads, words=words)
    launch = memory.kernel(kernel).over(Grid(-(-count // (threads * words)), overlap))

    def run() -> list[DeviceArray]:
        y = memory.output("its output", x.shape, x.dtype)
        launch(x.data.ptr, y.data.ptr, count)
        return [y]

    return run
