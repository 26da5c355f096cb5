"""The keys of a series."""

import pytest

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
