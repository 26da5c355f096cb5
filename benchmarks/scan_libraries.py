"""The verdicts on libraries' scans, as their users call them. It needs a GPU and PyTorch.

Run as `python benchmarks/scan_libraries.py`. Each function runs on 129 x 8,192 drifting input.
"""

import importlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import verify
from verify.backends import open_backend
from verify.backends.libraries import torch_compiled
from verify.operations import cases

STORAGE = ("float16", "bfloat16", "float32")


def functions() -> dict[str, tuple[Any, Callable[[Any], Any]]]:
    """By the call: its library of arrays, and the function."""
    torch, cupy = map(importlib.import_module, ("torch", "cupy"))

    def eager(x: Any) -> Any:
        return torch.cumsum(x, 1)

    def widened(module: Any) -> Callable[[Any], Any]:
        return lambda x: module.cumsum(x, 1, dtype="float32").astype(x.dtype)

    return {
        "torch.cumsum": ("torch", eager),
        "torch.cumsum, compiled": ("torch", lambda x: torch_compiled(eager, "default")(x)),
        "torch.cumsum, dtype float32": (
            "torch",
            lambda x: torch.cumsum(x, 1, dtype=torch.float32).to(x.dtype),
        ),
        "cupy.cumsum": ("cupy", lambda x: cupy.cumsum(x, 1)),
        "cupy.cumsum, dtype float32": ("cupy", widened(cupy)),
        "numpy.cumsum": ("numpy", lambda x: np.cumsum(x, 1)),
        "numpy.cumsum, dtype float32": ("numpy", widened(np)),
    }


def judged(storage: str, arrays: Any, function: Callable[[Any], Any]) -> dict[str, object]:
    drawn = {"family": "drifting", "rows": 129, "width": 8192, "seed": 1}
    table = {"operation": "scan", "generate": drawn, "storage": storage}
    problem = verify.Problem(cases.from_table(storage, table, Path()))
    try:
        found = verify.check(problem, function, arrays=arrays, backend="cuda")
    except Exception as error:  # Whatever a library raises on a type that it does not take.
        return {"verdict": None, "reason": f"{type(error).__name__}: {error}"[:300]}
    (output,) = json.loads(found.to_json())["outputs"]
    figures = ("error_over_allowance", "max_ulp", "correctly_rounded", "bias")
    return {
        "verdict": found.verdict,
        "reason": found.reason,
        **{name: output[name] for name in figures},
        "version": found.provenance.versions[arrays],
    }


if __name__ == "__main__":
    verdicts = {n: {s: judged(s, *call) for s in STORAGE} for n, call in functions().items()}
    print(json.dumps({"device": open_backend("cuda").device, "verdicts": verdicts}, indent=2))
