"""Real matrices, from the folder that VERIFY_DATA names."""

from fractions import Fraction

import numpy as np
import pytest

from tests.support.files import PUBLIC_MATRICES, read_matrix, write_matrix_case


@pytest.mark.parametrize("name", PUBLIC_MATRICES)
def test_scaled_coefficients_give_decided_verdicts(verify, data, backend, name):
    path = data / "matrices" / f"{name}.mtx"
    norm = int(abs(read_matrix(path)).sum(axis=1).max()) + 1
    terms = [Fraction((-1) ** k, (2 * norm) ** k * (k + 1)) for k in range(21)]
    options = ("--backend", backend.name, "--budget", 1, "--json")
    file = write_matrix_case(path, terms)
    assert verify("case", file, *options, "--save", "y.npy").json["verdict"] == "pass"

    y = np.load("y.npy")
    row = len(y) // 2
    y[row, 2] += 1e-11
    np.save("y.npy", y)
    ran = verify("case", file, *options, "--output", "y.npy")
    (output,) = ran.json["outputs"]
    assert (ran.status, output["violations"]) == (1, 1)
    assert (output["worst"]["row"], output["worst"]["column"]) == (row, 2)

    file = write_matrix_case(path, terms, f"direction = '{path}'\ntheta = ['1/10']")
    assert verify("case", file, *options, "--kernel", "mixed").status == 0


@pytest.mark.parametrize("name", ["bcsstk01", "494_bus", "olm1000"])
def test_unscaled_coefficients_overflow(verify, data, backend, name):
    file = write_matrix_case(data / "matrices" / f"{name}.mtx", [1] * 100)
    ran = verify("case", file, "--backend", backend.name)
    assert ran.status == 3
    assert "overflow" in ran.out
