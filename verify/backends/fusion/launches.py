"""Compiles a program for the current GPU, and launches it on CuPy's arrays."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import cupy
import numpy as np

from verify.backends.cuda import loaded
from verify.backends.fusion import cuda
from verify.backends.fusion.layouts import joined, laid_out
from verify.backends.fusion.programs import DTYPES, Compiled, Program

THREADS = 256
# At most so many blocks, and at least so many turns of each where it must reduce. They are fixed,
# so that sums do not depend on the GPU.
_BLOCKS, _TURNS = 1024, 8


def compiled(program: Program) -> Compiled:
    module = loaded(cuda.text_of(program), {"THREADS": THREADS})
    constants = program.constants.view(np.int64).tolist()
    return functools.partial(_run, module.get_function("loop"), program, constants)


def _run(
    loop: Any, program: Program, constants: list[int], given: Sequence[Any]
) -> tuple[list[Any], Sequence[float]]:
    arrays, (shape, lengths, strides) = laid_out(given)
    size = math.prod(shape)
    piece = max(-(-size // (_BLOCKS * THREADS)), _TURNS if program.reductions else 1) * THREADS
    blocks = -(-size // piece)
    pieces = cupy.ndarray((blocks, len(program.reductions)))
    made = [cupy.ndarray(shape, DTYPES[program.instructions[n].type]) for n in program.stores]
    words = [size, piece, *lengths[:-1]]
    for x, steps in zip(arrays, strides, strict=True):
        words += (0, _bits(x), 0, 0, 0) if isinstance(x, np.ndarray) else (x.data.ptr, *steps)
    words += [*constants, pieces.data.ptr, *[x.data.ptr for x in made]]
    loop((blocks,), (THREADS,), (np.array(words, np.int64).view(f"V{8 * len(words)}"),))
    return made, joined(program, pieces.get()) if program.reductions else ()


def _bits(number: Any) -> int:
    found: int = number.astype(np.float64).view(np.int64).item()
    return found
