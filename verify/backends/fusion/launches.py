"""Compiles a program for the current GPU, and launches it on CuPy's arrays."""

import functools
import threading
from collections.abc import Sequence
from typing import Any

import cupy
import numpy as np

from verify.backends.cuda import loaded
from verify.backends.fusion import cuda
from verify.backends.fusion.layouts import Shape, laid_out
from verify.backends.fusion.programs import DTYPES, Compiled, Program

THREADS, _WARP = 256, 32
# Rows are cut until there are so many blocks, or until a thread that must reduce has so few turns.
# They are fixed, so that sums do not depend on the GPU.
_BLOCKS, _TURNS = 2048, 4
_MOST_REDUCTIONS = 1024


class _Pinned(threading.local):
    """Memory of the host into which a GPU writes its reductions, so that no copy is needed."""

    def __init__(self) -> None:
        self.memory = cupy.cuda.alloc_pinned_memory(8 * _MOST_REDUCTIONS)
        self.numbers = np.frombuffer(self.memory, np.float64, _MOST_REDUCTIONS)


_pinned = functools.cache(_Pinned)


def compiled(program: Program) -> Compiled:
    assert len(program.reductions) <= _MOST_REDUCTIONS
    module = loaded(cuda.text_of(program), {"THREADS": THREADS})
    join = module.get_function("join") if program.reductions else None
    constants = program.constants.view(np.int64).tolist()
    return functools.partial(_run, module.get_function("loop"), join, program, constants)


@functools.lru_cache(4096)
def _grid(rows: int, width: int, turns: int) -> tuple[int, int, int]:
    """The threads of a block, its elements, and the blocks of a row."""
    threads = min(-(-width // (turns * _WARP)) * _WARP, THREADS)
    piece = max(-(-width // (max(_BLOCKS // rows, 1) * threads)), turns) * threads
    return threads, piece, -(-width // piece)


def _run(
    loop: Any,
    join: Any,
    program: Program,
    constants: list[int],
    given: Sequence[Any],
    axes: Shape | None,
) -> tuple[list[Any], Sequence[Any]]:
    arrays, (shape, lengths, strides, size, width, reduced) = laid_out(given, axes)
    count, rows = len(program.reductions), size // width
    threads, piece, parts = _grid(rows, width, _TURNS if count else 1)
    made = [cupy.ndarray(shape, DTYPES[program.instructions[n].type]) for n in program.stores]
    results = None if axes is None else cupy.ndarray((count, *reduced))
    target = _pinned().memory.ptr if results is None else results.data.ptr
    pieces = cupy.cuda.alloc(8 * count * rows * parts) if count and parts > 1 else None
    words = [size, width, parts, piece, *lengths[:-1]]
    for x, steps in zip(arrays, strides, strict=True):
        words += (0, _bits(x), 0, 0, 0) if type(x) is np.ndarray else (x.data.ptr, *steps)
    words += [*constants, target if pieces is None else pieces.ptr, *[x.data.ptr for x in made]]
    loop((rows * parts,), (threads,), (np.array(words, np.int64).view(_structure(len(words))),))
    if pieces is not None:
        join((rows, count), (THREADS,), (pieces.ptr, parts, target))
    if results is not None:
        return made, [results[at] for at in range(count)]
    if count:
        cupy.cuda.get_current_stream().synchronize()
    return made, _pinned().numbers[:count].tolist()


@functools.cache
def _structure(words: int) -> np.dtype[Any]:
    return np.dtype(f"V{8 * words}")


def _bits(number: Any) -> int:
    found: int = number.astype(np.float64).view(np.int64).item()
    return found
