"""Library scans."""

from collections.abc import Callable
from typing import Any

from verify.operations.rowwise.controls import controls
from verify.operations.scan.problem import Scan


def _in_numpy(problem: Scan, module: Any, sums: Any) -> Callable[[Any], Any]:
    return lambda x: x.cumsum(1, sums).astype(x.dtype, copy=False)


def _in_torch(problem: Scan, module: Any, sums: Any) -> Callable[[Any], Any]:
    return lambda x: x.to(sums).cumsum(1).to(x.dtype)


CONTROLS = controls(_in_numpy, _in_torch)
