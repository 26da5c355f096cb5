"""Seeds for the libraries on trial."""

import numpy as np
import pytest

from tests.support.graphs import seed_lanczos


@pytest.fixture(autouse=True)
def _seeded(monkeypatch):
    """PyGSP and SciPy's norm estimates draw numbers of their own."""
    seed_lanczos(monkeypatch, 0)
    np.random.seed(0)
