"""Compiles a program for this CPU, keeps its machine code on disk, and runs it in threads."""

import array
import contextlib
import ctypes
import functools
import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from llvmlite import binding

from verify.backends.fusion import llvm
from verify.backends.fusion.layouts import Shape, laid_out
from verify.backends.fusion.programs import DTYPES, Compiled, Program
from verify.numerics.arrays import Floats
from verify.numerics.forks import fork_safe_lock
from verify.numerics.jit import over_range
from verify.resources import cache_folder, replacing

Loop = Callable[[int], None]

_PIECE = 1 << 16  # Elements. It is fixed, so that sums do not depend on the threads.
_COMPILING = fork_safe_lock()


class _Compiler:
    def __init__(self) -> None:
        binding.initialize_native_target()
        binding.initialize_native_asmprinter()
        cpu, features = binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten()
        target = binding.Target.from_triple(binding.get_process_triple())
        self._machine, engines = (
            target.create_target_machine(cpu, features, opt=2, jit=True) for _ in range(2)
        )
        self._engine = binding.create_mcjit_compiler(binding.parse_assembly(""), engines)
        self._identity = repr(
            (cpu, features, binding.llvm_version_info, object.__basicsize__)
        ).encode()
        self._identity += Path(llvm.__file__).read_bytes()
        self._loops: dict[str, Loop] = {}

    def loop(self, program: Program) -> Loop:
        steps = ascii(program._replace(constants=np.zeros(0))).encode()
        name = f"loop{hashlib.sha256(self._identity + steps).hexdigest()[:32]}"
        if name not in self._loops:
            self._engine.add_object_file(binding.ObjectFileRef.from_data(self._code(program, name)))
            self._engine.finalize_object()
            address = self._engine.get_function_address(name)
            self._loops[name] = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(address)
        return self._loops[name]

    def _code(self, program: Program, name: str) -> bytes:
        """A file starts with its code's hash, since damaged code would kill the process."""
        path = cache_folder("cpu") / "fused" / name
        with contextlib.suppress(OSError):
            if (kept := path.read_bytes())[:32] == hashlib.sha256(kept[32:]).digest():
                return kept[32:]
        module = binding.parse_assembly(llvm.text_of(program, name))
        module.triple, module.data_layout = self._machine.triple, str(self._machine.target_data)
        module.verify()
        code: bytes = self._machine.emit_object(module)
        with contextlib.suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path) as draft:
                draft.write_bytes(hashlib.sha256(code).digest() + code)
        return code


_compiler = functools.cache(_Compiler)


def compiled(program: Program) -> Compiled:
    with _COMPILING:
        return functools.partial(_run, _compiler().loop(program), program)


def _run(
    loop: Loop, program: Program, given: Sequence[Any], axes: Shape | None
) -> tuple[list[Any], Sequence[Any]]:
    arrays, (shape, lengths, strides, size, width, reduced) = laid_out(given, axes)
    made = [np.empty(shape, DTYPES[program.instructions[n].type]) for n in program.stores]
    piece = _PIECE if axes is None else width
    pieces = np.empty((len(program.reductions), count := -(-size // piece)))
    words = [*lengths[:-1], id(program.constants), id(pieces), size, piece, count]
    for x, steps in zip(arrays, strides, strict=True):
        words += (id(x), *steps)
    words += map(id, made)

    def run(first: int, last: int) -> None:
        arguments = array.array("q", [first, last, *words])
        loop(arguments.buffer_info()[0])

    if size <= _PIECE:
        run(0, count)
    else:
        over_range(run, count)
    if axes is not None:
        return made, list(pieces.reshape(-1, *reduced))
    return made, pieces.ravel().tolist() if count == 1 else _joined(program, pieces)


def _joined(program: Program, pieces: Floats) -> list[float]:
    with np.errstate(all="ignore"):
        totals, firsts = pieces.sum(axis=1).tolist(), pieces.argmax(axis=1).tolist()
    tops = enumerate(program.maxima())
    return [totals[at] if top < 0 else pieces.item(at, firsts[top]) for at, top in tops]
