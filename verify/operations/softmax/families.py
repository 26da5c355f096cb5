"""Generated inputs. docs/softmax.md says what each one shows."""

import numpy as np

from verify.numerics.arrays import Floats
from verify.numerics.formats import Format
from verify.operations.rowwise.families import Family, Random, Shape, in_turn


def _uniform(random: Random, shape: Shape, storage: Format) -> Floats:
    return random.uniform(-8, 8, shape)


def _constant(random: Random, shape: Shape, storage: Format) -> Floats:
    return np.repeat(_uniform(random, (shape[0], 1), storage), shape[1], axis=1)


def _spike(random: Random, shape: Shape, storage: Format) -> Floats:
    """One element of each row is so large that the others' results underflow in binary32."""
    x = _uniform(random, shape, storage)
    x[np.arange(shape[0]), random.integers(shape[1], size=shape[0])] = 1000
    return x


def _offset(random: Random, shape: Shape, storage: Format) -> Floats:
    """Rows lie far above zero and far below it, in turn: exp(x) itself is out of range."""
    offsets = np.resize([1.0, -1.0], (shape[0], 1)) * (10_000 if storage.itemsize > 2 else 1000)
    found: Floats = _uniform(random, shape, storage) + offsets
    return found


def _tiny(random: Random, shape: Shape, storage: Format) -> Floats:
    """Their mean square is far below an epsilon of 1e-5."""
    return random.uniform(-1e-4, 1e-4, shape)


def _tail(random: Random, shape: Shape, storage: Format) -> Floats:
    """The last three elements are the largest, and hold much of the sum."""
    x = random.uniform(-1, 1, shape)
    x[:, -3:] += 8
    return x


def _masked(random: Random, shape: Shape, storage: Format) -> Floats:
    """A quarter is masked at random. So is one whole half: the first and the second, in turn."""
    x, half = _uniform(random, shape, storage), shape[1] // 2
    kept = random.random(shape) < 0.75
    kept[::2, :half], kept[1::2, half:] = False, False
    kept[::2, -1], kept[1::2, 0] = True, True
    return np.where(kept, x, -np.inf)


FAMILIES: dict[str, Family] = {
    "uniform": _uniform,
    "constant": _constant,
    "spike": _spike,
    "offset": _offset,
    "tiny": _tiny,
    "tail": _tail,
    "masked": _masked,
    "mixed": in_turn(_uniform, _tiny, _tail),
}
