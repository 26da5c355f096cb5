"""The keys of a series, and the transforms of a graph."""

from fractions import Fraction
from typing import get_args

import mpmath
import numpy as np
import pytest

from tests.support import exact
from tests.support.problems import csr
from verify.operations.filter.graphs import Transform, transformed

EXP = {"coefficients": None, "function": '"exp"', "t": 1}
CHEBYSHEV = {"basis": '"chebyshev"'}


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        (CHEBYSHEV, "'interval' is missing"),
        ({"interval": "[0, 1]"}, 'needs basis = "chebyshev"'),
        (CHEBYSHEV | {"interval": "[2, 2]"}, "must be below"),
        (CHEBYSHEV | {"interval": "[0, 1, 2]"}, "two numbers"),
        (CHEBYSHEV | {"interval": "[0, inf]"}, "interval"),
        (CHEBYSHEV | {"interval": '[1, "1.0001"]', "storage": '"float16"'}, "too narrow"),
        ({"basis": '"chebychev"'}, "chebyshev"),
        ({"t": 1}, 'needs function = "exp"'),
        (EXP | {"t": None}, "'t' is missing"),
        (EXP | {"t": None, "arithmetic": "{ t = 1 }"}, "belongs above [arithmetic]"),
        (EXP | {"alpha": 1}, 'needs function = "resolvent"'),
        (EXP | {"coefficients": "[1]"}, "not both"),
        (EXP | {"truncation": 0}, "never ends"),
        (EXP | {"t": '"1e999"'}, "larger than binary64"),
        (EXP | {"function": '"resolvent"', "t": None, "alpha": 1}, "damping is below 1"),
        ({"transform": '"normalised-laplacian"'}, "normalized-laplacian"),
    ],
)
def test_a_wrong_key_is_named(verify, case, keys, words):
    ran = verify("case", case(**keys))
    assert ran.status == 2 and words in ran.err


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
