"""Compiles a program for this CPU, keeps its machine code on disk, and runs it in threads."""

import array
import contextlib
import ctypes
import functools
import hashlib
import math
import os
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from llvmlite import binding

from verify.backends.fusion import llvm
from verify.backends.fusion.layouts import joined, laid_out
from verify.backends.fusion.programs import DTYPES, Compiled, Program
from verify.numerics.jit import over_range
from verify.resources import cache_folder, replacing

Loop = Callable[[int], None]

_PIECE = 1 << 16  # Elements for one call. It is fixed, so that sums do not depend on the threads.
_COMPILING = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_COMPILING.acquire,
        after_in_parent=_COMPILING.release,
        after_in_child=_COMPILING.release,
    )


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


def _run(loop: Loop, program: Program, given: Sequence[Any]) -> tuple[list[Any], Sequence[float]]:
    arrays, (shape, lengths, strides) = laid_out(given)
    made = [np.empty(shape, DTYPES[program.instructions[n].type]) for n in program.stores]
    size, head, tail = math.prod(shape), [*lengths[:-1], id(program.constants)], []
    for x, steps in zip(arrays, strides, strict=True):
        tail += [id(x), *steps]
    tail += map(id, made)

    def piece(start: int) -> Sequence[float]:
        numbers = array.array("d", bytes(8 * len(program.reductions)))
        ends = start, min(start + _PIECE, size)
        arguments = array.array("q", [*ends, *head, numbers.buffer_info()[0], *tail])
        loop(arguments.buffer_info()[0])
        return numbers

    if size <= _PIECE:
        return made, piece(0)
    starts = range(0, size, _PIECE)
    shares = over_range(lambda first, last: list(map(piece, starts[first:last])), len(starts))
    return made, joined(program, np.array([own for share in shares for own in share]))
