"""Small inputs on which the usual mistakes of a scan show, whatever the order of its sums."""

import numpy as np

from verify.checking.protocol.plan import Probe
from verify.numerics.arrays import Floats
from verify.numerics.formats import FLOAT32, Format
from verify.operations.rowwise.shrinking import on_other_input
from verify.operations.scan.families import FAMILIES
from verify.operations.scan.problem import Scan

_SHAPES = {
    "one element": (1, 1),
    "seven columns": (2, 7),
    "many rows": (133, 33),
    "odd width": (3, 257),
    "whole tiles": (3, 4096),
    "one past a tile": (2, 8193),
    "long rows": (2, 20011),
}
_WIDEST = 1 << 20


def probes(problem: Scan, result: Format) -> list[Probe]:
    storage, sums = problem.storage, problem.arithmetic.accumulate
    own = (min(problem.rows, 3), problem.width)
    shapes = _SHAPES | ({"the case's width": own} if own[1] <= _WIDEST else {})
    # Sums up to `whole` are exact on the way, so only the last rounding is left.
    passed = [sums, FLOAT32] if result.contains(storage) else [sums, FLOAT32, storage]
    whole = 2 ** min(kind.precision for kind in passed)
    largest = min(kind.largest for kind in (storage, sums, result))
    held = 2 ** min(storage.precision, result.precision)

    def probe(name: str, x: Floats, unit: float | None) -> Probe:
        small = on_other_input(problem, x * (unit or 1))
        if unit is None:
            return Probe(name, small, None)
        rounds = np.abs(np.cumsum(x[: small.rows], axis=1)).max() > held
        return Probe(f"{name}, exact", small, {"max_ulp": "1/2"} if rounds else {"max_abs": 0})

    random = np.random.default_rng(0)
    found = [
        probe(name, _integers(random, shape, whole, largest), 1) for name, shape in shapes.items()
    ]
    if not problem.arithmetic.flush and all(k.eta <= storage.eta for k in (sums, result)):
        found.append(probe("subnormals", _integers(random, (2, 40), whole, largest), storage.eta))
    for family in ("drifting", "cancelling"):
        x = storage.round(FAMILIES[family](random, (3, 1031), storage))
        found.append(probe(family, x, None))
    return found


def _integers(
    random: np.random.Generator, shape: tuple[int, int], whole: int, largest: float
) -> Floats:
    """Integers from -3 to 3, whose sizes sum to at most `whole` in each row.

    No running sum passes `largest`. Most are positive, so that sums soon outgrow 16-bit precision.
    """
    x: Floats = random.integers(1, 4, shape) * random.choice([-1.0, 1.0], shape, p=[0.125, 0.875])
    x[:, random.permutation(shape[1])[whole // 3 :]] = 0.0
    turn = int(largest // 3)  # The signs go up for so many columns, and then mirror those.
    for start in range(turn, shape[1], turn) if turn < shape[1] and whole > largest else ():
        part = x[:, start : start + turn]
        part[:] = -x[:, start - turn : start][:, ::-1][:, : part.shape[1]]
    return x
