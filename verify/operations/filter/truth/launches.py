"""Launches kernels/filter/limits.cu."""

from typing import Any

from verify.numerics.kept import kept_beside

_THREADS = 256


def launch(function: str, state: Any, *arguments: Any) -> None:
    """For each element of a state on a GPU. Arrays on the host must never change."""
    from verify.backends.cuda import Cuda

    def passed(x: Any) -> Any:
        if hasattr(x, "shape") and x.ndim:
            return kept_beside(x, state) if x.size else 0
        return float(x) if isinstance(x, float) else int(x)

    rows, channels = state.shape[-2:]
    kernel = Cuda().kernel("filter/limits.cu", function, _THREADS)
    kernel(rows * channels, rows, channels, *map(passed, arguments))
