"""Compiling CUDA sources to cubins. This needs no GPU.

CuPy's own compilation appends -ftz=true to the caller's options, so NVRTC is called directly.
"""

import functools
import hashlib
from collections.abc import Mapping
from pathlib import Path

import cupy
from cupy.cuda import nvrtc

from verify.errors import CannotRunError
from verify.resources import cache_folder, data_folder, replacing

FLAGS = ("--std=c++17", "--fmad=false", "--ftz=false", "--prec-div=true", "--prec-sqrt=true")
# CuPy carries CUB, and what that includes.
_CCCL = Path(cupy.__file__).parent / "_core/include/cupy/_cccl"


def version() -> str:
    return ".".join(map(str, nvrtc.getVersion()))


def compile_cubin(source: str, macros: Mapping[str, int], architecture: str) -> bytes:
    """The machine code of a text that may include `kernels/`, for an architecture such as "90"."""
    folders = [data_folder("kernels"), *(_CCCL / part for part in ("cub", "thrust", "libcudacxx"))]
    # As #define lines, the macros cannot reach NVRTC's own header, which -D would.
    text = "".join(f"#define {name} {value}\n" for name, value in macros.items())
    program = nvrtc.createProgram(f"{text}{source}\n", "unit.cu", [], [])
    try:
        nvrtc.compileProgram(
            program, [*FLAGS, f"--gpu-architecture=sm_{architecture}", *(f"-I{f}" for f in folders)]
        )
        return bytes(nvrtc.getCUBIN(program))
    except nvrtc.NVRTCError as error:
        log = nvrtc.getProgramLog(program)
        raise CannotRunError(f"NVRTC {version()} cannot compile a kernel: {log}") from error
    finally:
        nvrtc.destroyProgram(program)


@functools.cache
def _sources() -> str:
    files = sorted(data_folder("kernels").rglob("*.cu*"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()


def cached_cubin(source: str, macros: Mapping[str, int], architecture: str) -> Path:
    """A file holding `compile_cubin`'s result, named by a hash of all that determines it."""
    facts = source, macros, architecture, FLAGS, version(), cupy.__version__, _sources()
    path = cache_folder("cuda") / f"{hashlib.sha256(repr(facts).encode()).hexdigest()}.cubin"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as draft:
            draft.write_bytes(compile_cubin(source, macros, architecture))
    return path
