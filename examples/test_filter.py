import numpy as np
import scipy.sparse

import verify


def smooth(A, X):
    return X + A @ (X / 2 + A @ X / 6)


def test_smooth():
    A = scipy.sparse.random_array((500, 500), density=0.01, rng=1, format="csr")
    X = np.random.default_rng(1).normal(size=(500, 4))
    problem = verify.Filter(A, X, ["1", "1/2", "1/6"])
    verify.assert_accurate(problem, smooth(A, X))  # This result.
    verify.assert_accurate(problem, smooth)  # The function: twice, and on awkward inputs too.
