"""Operators, directions and parameters that are zero."""

import itertools

import numpy as np
import pytest

import verify

X, ZERO = np.array([[1.0], [2.0]]), np.zeros((2, 2))
A, E = np.array([[0, 0.5], [0.5, 0]]), np.array([[0, 1.0], [0, 0]])


@pytest.mark.parametrize(("a", "e"), list(itertools.product([ZERO, A], [ZERO, E])))
@pytest.mark.parametrize(
    "keys",
    [
        {"coefficients": [1, 0.5, 0.25]},
        {"coefficients": [1, 0.5, 0.25], "basis": "chebyshev", "interval": [0, 2]},
        {"function": "exp", "t": -1},
        {"function": "resolvent", "alpha": "1/2"},
    ],
)
def test_a_zero_operator_or_direction(backend, a, e, keys):
    problem = verify.Filter(a, X, direction=e, theta=[0, 0.5], **keys)
    assert verify.check(problem, "fma", backend=backend.name, budget=1).verdict == "pass"


def test_the_series_of_a_zero_operator_is_its_value_at_zero():
    keys = {"basis": "chebyshev", "interval": [0, 2], "direction": ZERO}
    problem = verify.Filter(ZERO, X, [1, 0.5, 0.25], **keys)
    assert verify.check(problem, (0.75 * X, 0 * X)).verdict == "pass"
    assert verify.check(problem, (1.75 * X, 0 * X)).verdict == "fail"


@pytest.mark.parametrize(("function", "key"), [("resolvent", "alpha"), ("exp", "t")])
def test_a_parameter_of_zero_gives_the_input(function, key):
    keys = {"function": function, key: 0, "direction": E, "accept": {"relative": "1e-12"}}
    problem = verify.Filter(A, X, **keys)
    assert verify.check(problem, (X, 0 * X)).verdict == "pass"
    assert verify.check(problem, (X, X)).verdict == "fail"


def test_a_heat_that_leaves_nothing_is_narrowed_in_good_time():
    keys = {"function": "exp", "t": -(10**9), "accept": {"relative": "1e-12"}}
    found = verify.check(verify.Filter(np.eye(2), X, **keys), 0 * X)
    assert (found.verdict, found.outputs[0].refined_rows) == ("undecided", 2)
