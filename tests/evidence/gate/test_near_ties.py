"""A comparison that rounding could turn must neither blind the gate nor turn it red."""

import numpy as np
import pytest

import verify
from verify.evidence.gate.accuracy import clear_loss
from verify.evidence.gate.samples import degrees_of_freedom

_DRAW = np.random.default_rng(0)
X, W = (_DRAW.standard_normal(s, np.float32) for s in ((256, 512), (512, 128)))
X[0], W[:5, 0], W[5:, 0] = 0.7, (0.1, 0.3, -0.1, -0.3, 1e-9), 0  # The first product nearly ties.
G = _DRAW.standard_normal((256, 128), np.float32)


def nearest(a, b):
    return (a.astype(float) @ b).astype(np.float32)


def serial(a, b):
    return np.cumsum(a[:, :, None] * b, 1)[:, -1]


def leaky(x, w, product=np.matmul):
    return np.where((z := product(x, w)) > 0, z, z / 64)


def masked(x, w, g, product=np.matmul, first=None):
    """As the gradient of a ReLU's input. `first` says how the tie goes."""
    is_kept = (np.matmul if first is None else nearest)(x, w) > 0
    if first is not None:
        is_kept[0, 0] = first
    return product(g * is_kept, w.T)


def loss(reference, arguments, before, after):
    problem = verify.Reference(reference, arguments)
    was, now = (verify.check(problem, y, backend="cpu", budget=1) for y in (before, after))
    assert (was.verdict, now.verdict) == ("pass", "pass")
    return clear_loss(*was.outputs, *now.outputs, lambda: degrees_of_freedom(problem._case, 0))


def test_a_turn_that_changes_nothing_leaves_the_norm_to_compare():
    found = loss(leaky, (X, W), leaky(X, W, nearest), leaky(X, W, serial))
    assert found.startswith("the error over |X| is at least")


@pytest.mark.parametrize("first", [False, True])
def test_a_turn_in_one_row_leaves_the_quartile_to_compare(first):
    before, after = (masked(X, W, G, product, first) for product in (nearest, serial))
    assert loss(masked, (X, W, G), before, after).startswith("the upper quartile")


@pytest.mark.parametrize("rows", [1, 256])
@pytest.mark.parametrize("ways", [(False, True), (True, False)])
def test_a_turn_alone_is_no_loss(rows, ways):
    arguments = X[:rows], W, G[:rows]
    before, after = (masked(*arguments, nearest, first) for first in ways)
    assert loss(masked, arguments, before, after) is None


def test_no_size_of_a_turn_is_a_loss():
    def jump(x, w):
        return np.where((z := x @ w) > 0, z + 16, z)

    z = nearest(X, W)
    below, above = (np.where(z > 0, z + 16, z) for _ in range(2))
    below[0, 0], above[0, 0] = z[0, 0], z[0, 0] + 16
    assert loss(jump, (X, W), below, above) is loss(jump, (X, W), above, below) is None
