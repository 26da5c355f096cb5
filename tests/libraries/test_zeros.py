"""An output of zeros never passes for a series."""

import numpy as np
import pytest

from tests.support.graphs import ACCEPT, W, X, verdict
from verify import Filter

SERIES = {
    "chebyshev": {"coefficients": [1, "1/2", "1/4"], "basis": "chebyshev", "interval": [0, 2]},
    "exp": {"function": "exp", "t": -10},
    "resolvent": {"function": "resolvent", "alpha": "0.85", "transform": "random-walk"},
}


@pytest.mark.parametrize("name", SERIES)
@pytest.mark.parametrize("limit", [None, "relative", "frobenius", "max_abs", "max_ulp"])
def test_zeros_do_not_pass(name, limit):
    accept = limit and {limit: 1000 if limit == "max_ulp" else "1e-6"}
    problem = Filter(W, X, **{"transform": "normalized-laplacian"} | SERIES[name], accept=accept)
    assert verdict(problem, np.zeros_like(X)) == "fail"


def test_zeros_do_not_pass_a_relative_limit_when_the_heat_has_died():
    problem = Filter(-np.eye(2), np.array([1.0, 0.0]), function="exp", t=100, accept=ACCEPT)
    assert verdict(problem, np.zeros(2)) == "fail"
