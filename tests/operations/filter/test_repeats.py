"""A kernel may round and add each stored term of an entry that is stored more than once."""

from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
import scipy.io
import scipy.sparse

import verify
from tests.support.foreign import Machine
from tests.support.quick import checked


def listed(values, size=2, rows=0, columns=1):
    places = [np.broadcast_to(at, len(values)) for at in (rows, columns)]
    return scipy.sparse.coo_array((values, places), shape=(size, size))


@pytest.mark.parametrize("kind", ["f8", "f4"])
@pytest.mark.parametrize("values", [[0.1] * 100, [1e3, 0.1, -1e3], [1, 0.1, -1, -0.1]])
def test_scipys_own_product_passes(kind, values):
    a, x = listed(np.array(values, kind)), np.array([[1.0], [1.0]], kind)
    scipy.io.mmwrite(
        "a.mtx", a.astype("f8", copy=True) if kind == "f8" else listed(a.data.tolist())
    )
    chebyshev = {"basis": "chebyshev", "interval": [-1, 1]}
    for given, keys in ((a, {}), ("a.mtx", {}), (a, chebyshev)):
        found = checked(verify.Filter(given, x, [1, 1], **keys), x + a @ x)
        assert found.verdict == "pass" and "stored more than once" in found.assumptions[-1]
    problem = verify.Filter(np.eye(2), x, [1, 1], direction=a, theta=1)
    assert checked(problem, (2 * x + a @ x, x + a @ x - x + 0 * x)).outputs[0].verdict == "pass"


def test_the_allowance_is_nearly_attained_and_is_only_for_repeats():
    a, x = listed([1.0] + [2.0**-53] * 299), np.ones((2, 1))
    keys = {"arithmetic": {"order": "horner"}}
    (output,) = checked(verify.Filter(a, x, [0, 1], **keys), a @ x).outputs
    assert output.verdict == "pass" and 0.9 < output.error_over_allowance[0] < 1
    assert checked(verify.Filter(a, x, [0, 1], **keys), a @ x * (1 - 2.0**-46)).verdict == "fail"
    summed = listed([float(sum(map(Fraction, a.data)))])
    assert checked(verify.Filter(summed, x, [0, 1], **keys), a @ x).verdict == "fail"


def product(machine, matrix, y, presummed, theta=None):
    """Term by term in the stored order; or after the repeats have been summed likewise."""
    data = machine.stored(matrix.data)
    data = data if theta is None else machine.scaled(machine.stored(theta), data)
    out, terms = np.zeros_like(y), zip(matrix.row, matrix.col, data, strict=True)
    serial = Machine(machine.arithmetic, keep=False)
    if presummed:
        dense = np.zeros(matrix.shape)
        for row, column, value in terms:
            dense[row, column] = serial.plus(dense[row, column], value)
        return machine.product(machine.stored(dense), y)
    for row, column, value in terms:
        out[row] = serial.plus(out[row], machine.scaled(value, y[column]))
    return machine.stored(out)


@pytest.mark.parametrize("seed", range(24))
def test_every_error_lies_within_its_allowance(seed):
    """With cancelling, subnormal and flushed terms, in the operator and in the direction."""
    random = np.random.default_rng(seed)
    kind = ["f8", "f4", "f2", ml_dtypes.bfloat16][seed % 4]
    tiny = float(ml_dtypes.finfo(kind).smallest_normal)

    def matrix():
        values = random.normal(size=20) * random.choice([0.05, tiny / 8, 2 * tiny])
        values = np.concatenate([values, -values[:15] * random.choice([1, 1.01]), values[:5]])
        places = np.tile(random.integers(3, size=(2, 20)), 2)
        places[:, 35:] = places[:, :5]
        return listed(values, 3, *places)

    a, e, x = matrix(), matrix(), random.normal(size=(3, 2)).astype(kind)
    theta, is_series = float(random.choice([0.3, 1e-3])), seed // 4 % 2
    keys = {"basis": "chebyshev", "interval": [-1, 1]} if is_series else {}
    keys["arithmetic"] = {"flush": seed >= 16}
    problem = verify.Filter(a, x, [0, 1], direction=e, theta=theta, **keys)
    machine = Machine(problem._case.problem.arithmetic, keep=True)
    for presummed in (False, True):
        y = machine.stored(x.astype(float))
        parts = product(machine, a, y, presummed), product(machine, e, y, presummed, theta)
        outputs = machine.plus(*parts), product(machine, e, y, presummed)
        found = checked(problem, [output.astype(kind) for output in outputs])
        assert max(output.error_over_allowance[1] for output in found.outputs) <= 1
        assert (
            max(output.frobenius[1] / output.frobenius_allowance for output in found.outputs) <= 1
        )
