"""Compiling CUDA sources to cubins. This needs no GPU.

CuPy's own compilation appends -ftz=true to the caller's options, so NVRTC is called directly.
"""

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
    """The machine code of a file in `kernels/`, for an architecture such as "90"."""
    folders = [data_folder("kernels"), *(_CCCL / part for part in ("cub", "thrust", "libcudacxx"))]
    # As #define lines, the macros cannot reach NVRTC's own header, which -D would.
    text = "".join(f"#define {name} {value}\n" for name, value in macros.items())
    program = nvrtc.createProgram(f'{text}#include "{source}"\n', "unit.cu", [], [])
    try:
        nvrtc.compileProgram(
            program, [*FLAGS, f"--gpu-architecture=sm_{architecture}", *(f"-I{f}" for f in folders)]
        )
        return bytes(nvrtc.getCUBIN(program))
    except nvrtc.NVRTCError as error:
        log = nvrtc.getProgramLog(program)
        raise CannotRunError(f"NVRTC {version()} cannot compile {source}: {log}") from error
    finally:
        nvrtc.destroyProgram(program)


def cached_cubin(source: str, macros: Mapping[str, int], architecture: str) -> Path:
    """A file holding `compile_cubin`'s result, named by a hash of all that determines it."""
    state = hashlib.sha256(
        repr((source, macros, architecture, FLAGS, version(), cupy.__version__)).encode()
    )
    for file in sorted(data_folder("kernels").rglob("*.cu*")):
        state.update(file.read_bytes())
    path = cache_folder("cuda") / f"{state.hexdigest()}.cubin"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as draft:
            draft.write_bytes(compile_cubin(source, macros, architecture))
    return path
