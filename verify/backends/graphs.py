"""Captures a kernel's launches in a CUDA graph."""

import importlib
from collections.abc import Callable
from typing import Any

import cupy

Work = Callable[[], list[Any]]


def captured(work: Work, library: str) -> Work:
    """Replay the work as a graph, and copy its results, which the next replay overwrites."""
    replay = replayed(work, library)
    return lambda: [y.clone() if library == "torch" else y.copy("K") for y in replay()]


def replayed(work: Work, library: str) -> Work:
    """Replay the work as a graph. The results stay in the graph's memory."""
    return _by_torch(work) if library == "torch" else _by_cupy(work)


def _by_cupy(work: Work) -> Work:
    # A private pool keeps memory that the work frees from being reused while the graph lives.
    pool, stream = cupy.cuda.MemoryPool(), cupy.cuda.Stream(non_blocking=True)
    cupy.cuda.runtime.deviceSynchronize()
    with cupy.cuda.using_allocator(pool.malloc), stream:
        work()
        stream.synchronize()
        stream.begin_capture()
        try:
            outputs = work()
        finally:
            graph = stream.end_capture()

    def replay(_alive: object = (pool, work)) -> list[Any]:
        graph.launch()
        return outputs

    return replay


def _by_torch(work: Work) -> Work:
    cuda = importlib.import_module("torch").cuda
    graph, stream = cuda.CUDAGraph(), cuda.Stream()
    cuda.synchronize()
    with cuda.stream(stream):
        work()
    with cuda.graph(graph, stream=stream):
        outputs = work()

    def replay(_alive: object = work) -> list[Any]:
        graph.replay()
        return outputs

    return replay
