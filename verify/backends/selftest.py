"""Self-tests of the arithmetic that every proof assumes. Each answer is known exactly."""

import struct
from typing import NamedTuple, cast

import numpy as np

from verify.backends.base import Backend, Gpu
from verify.numerics.arrays import Floats, host
from verify.numerics.jit import THREADS, compiled, in_threads
from verify.numerics.lanes import fma, splat, store

FUSED, UNFUSED, SINGLE = range(3)  # fma(a, b, c); a * b + c; c rounded to binary32.


class Probe(NamedTuple):
    feature: str
    operation: int
    operands: tuple[float, float, float]
    answer: float


def _subnormal(steps: int) -> float:
    """Built from its bits, since arithmetic that flushes would spoil the expected answers."""
    return float(struct.unpack("d", struct.pack("Q", steps))[0])


_SQUARE = (1 + 2.0**-30, 1 + 2.0**-30, -(1 + 2.0**-29))
PROBES = (
    Probe("FMA", FUSED, _SQUARE, 2.0**-60),
    Probe("no contraction", UNFUSED, _SQUARE, 0.0),
    Probe("rounding", UNFUSED, (1.0, 1.0, 2.0**-53), 1.0),
    Probe("rounding", UNFUSED, (1.0, 1.0, -(2.0**-54)), 1.0),
    Probe("rounding", FUSED, (1.0, 1 + 2.0**-52, 2.0**-53), 1 + 2.0**-51),
    Probe("subnormals", UNFUSED, (2.0**-1022, 2.0**-51, 0.0), _subnormal(2)),
    Probe("subnormals", FUSED, (_subnormal(3), 2.0**100, 0.0), 3 * 2.0**-974),
    Probe("subnormals", FUSED, (_subnormal(3), 0.5, 0.0), _subnormal(2)),
    Probe("subnormals", SINGLE, (0.0, 0.0, 2.0**-140), 2.0**-140),
)
FEATURES = tuple(dict.fromkeys(probe.feature for probe in PROBES))
_OPERANDS = np.array([probe.operands for probe in PROBES])
_ASKED = np.arange(len(PROBES)), np.array([probe.operation for probe in PROBES])
_ANSWERS = struct.pack(f"{len(PROBES)}d", *(probe.answer for probe in PROBES))
_passed = set[str]()  # Backends, by name.


@compiled
def _selftest(operands: Floats, results: Floats) -> None:
    for row in range(len(operands)):
        a, b, c = splat(operands[row, 0]), splat(operands[row, 1]), splat(operands[row, 2])
        store(results, 3 * row, 1, fma(a, b, c))
        store(results, 3 * row + 1, 1, a * b + c)
        results[row, 2] = np.float32(operands[row, 2])


def failures(backend: Backend) -> list[str]:
    """The features that the backend gets wrong."""
    if (is_gpu := backend.name == "cuda") and backend.device in _passed:
        return []  # Its arithmetic is fixed when a kernel is compiled.
    operands = backend.upload(_OPERANDS)

    def run(_: object = None) -> Floats:
        results = backend.xp.empty_like(operands)
        if is_gpu:
            cast(Gpu, backend).kernel("selftest.cu", "selftest", len(PROBES))(
                len(PROBES), operands, results
            )
        else:
            _selftest(operands, results)
        return host(results)

    # Each CPU thread has a rounding mode of its own, inherited from the thread that started it.
    # No user's code runs in ours, so they are tested until they first pass.
    runs = [
        run(),
        *([] if is_gpu or backend.device in _passed else in_threads(run, range(THREADS))),
    ]
    if all(results[_ASKED].tobytes() == _ANSWERS for results in runs):
        _passed.add(backend.device)
        return []
    wrong = {
        probe.feature
        for results in runs
        for probe, row in zip(PROBES, results, strict=True)
        if row[probe.operation].tobytes() != struct.pack("d", probe.answer)
    }
    return [feature for feature in FEATURES if feature in wrong]
