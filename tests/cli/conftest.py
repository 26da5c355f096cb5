from pathlib import Path

import numpy as np
import pytest

BANNER = "%%MatrixMarket matrix coordinate real general\n"


@pytest.fixture
def case(verify):
    """Writes a.mtx, e.mtx and x.npy. Gives a writer of case.toml, whose keys can be changed."""
    Path("a.mtx").write_text(BANNER + "2 2 3\n1 1 2\n1 2 1\n2 2 3\n")
    Path("e.mtx").write_text(BANNER + "2 2 1\n2 1 1\n")
    np.save("x.npy", [[1.0, 2.0], [3.0, 4.0]])

    def write(**changes):
        keys = {"operation": '"filter"', "operator": '"a.mtx"', "input": '"x.npy"'}
        keys |= {"coefficients": '["1", "1/2"]'} | changes
        lines = [f"{key} = {value}\n" for key, value in keys.items() if value is not None]
        Path("case.toml").write_text("".join(lines))
        return "case.toml"

    return write
