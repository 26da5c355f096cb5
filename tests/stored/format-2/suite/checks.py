import numpy as np
import pytest

import verify

X = np.sin(np.arange(48, dtype=np.float32)).reshape(4, 12)


@pytest.mark.parametrize("rows", [1, 4])
def test_scan(rows):
    problem = verify.Scan(X[:rows])
    verify.assert_accurate(problem, X[:rows].cumsum(-1))
    verify.assert_accurate(problem, lambda x: x.cumsum(-1), probes=False)


class TestReference:
    def test_product(self):
        verify.assert_accurate(verify.Reference(lambda x: x @ x.T, (X,)), X @ X.T)
