"""The transforms of a graph."""

from fractions import Fraction
from typing import get_args

import mpmath
import numpy as np
import pytest

from tests.support import exact
from tests.support.problems import csr
from verify.operations.filter.graphs import Transform, transformed


def _defined(w, name):
    """In 400 bits, rounded to nearest."""
    w = exact.fractions(w)
    degrees, found = w.sum(axis=1), np.zeros(w.shape)
    for i, j in np.ndindex(w.shape):
        both = degrees[i] * degrees[j]
        if name == "laplacian":
            found[i, j] = (degrees[i] if i == j else 0) - w[i, j]
        elif name == "random-walk":
            found[j, i] = w[i, j] / degrees[i] if w[i, j] else 0
        elif i == j and both:
            found[i, j] = w[i, j] / degrees[i] if "adjacency" in name else 1 - w[i, j] / degrees[i]
        elif both:
            with mpmath.workprec(400):
                top, bottom = (w[i, j] ** 2 / both).as_integer_ratio()
                mantissa, exponent = mpmath.sqrt(mpmath.mpf(top) / bottom).man_exp
            found[i, j] = (
                int(mantissa) * Fraction(2) ** exponent * (1 if "adjacency" in name else -1)
            )
    return found


@pytest.mark.parametrize("name", get_args(Transform))
@pytest.mark.parametrize("spread", [0, 1, 60, 1000])
def test_each_entry_is_the_exact_one_rounded_once(name, spread):
    random = np.random.default_rng(spread)
    w = np.ldexp(random.random((30, 30)), random.integers(-spread, spread + 1, (30, 30)))
    w = (w if spread else np.ceil(3 * w)) * (random.random((30, 30)) < 0.3)
    w[4], w[7], w[:, 7] = 0, 0, 0
    if name == "laplacian":
        w *= random.choice([-1, 1], w.shape)
    notes = []
    assert (transformed(csr(w), name, notes.append).toarray() == _defined(w, name)).all()
    assert "no edge leaves 2 nodes" in notes[0]
    assert ("not symmetric" in notes[-1]) == (name != "random-walk")


@pytest.mark.parametrize("name", get_args(Transform)[1:])
def test_a_negative_weight_cannot_be_normalised(verify, case, name):
    np.save("w.npy", [[0, 1], [-0.5, 0]])
    ran = verify("case", case(operator='"w.npy"', transform=f'"{name}"'))
    assert ran.status == 2 and "from row 1 to column 0 is -0.5" in ran.err


def test_a_degree_that_overflows_is_refused(verify, case):
    np.save("w.npy", np.full((3, 3), 1e308))
    np.save("x.npy", np.ones(3))
    ran = verify("case", case(operator='"w.npy"', transform='"laplacian"'))
    assert ran.status == 2 and "transform" in ran.err
