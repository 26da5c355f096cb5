"""Real matrices, from the folder that VERIFY_DATA names."""

from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

from tests.support.files import read_matrix

NAMES = (
    "494_bus arc130 bcsstk01 cryg2500 jagmesh7 karate netscience olm1000 rajat01 west0067 west0479"
)


def write_case(path, coefficients, more=""):
    Path("case.toml").write_text(
        f"operation = 'filter'\noperator = '{path}'\ninput = {{ channels = 3, seed = 1 }}\n"
        f"coefficients = {list(map(str, coefficients))}\ntruncation = '1e-16'\n{more}"
    )
    return "case.toml"


@pytest.mark.parametrize("name", NAMES.split())
def test_scaled_coefficients_give_decided_verdicts(verify, data, backend, name):
    path = data / "matrices" / f"{name}.mtx"
    norm = int(abs(read_matrix(path)).sum(axis=1).max()) + 1
    terms = [Fraction((-1) ** k, (2 * norm) ** k * (k + 1)) for k in range(21)]
    options = ("--backend", backend.name, "--budget", 1, "--json")
    file = write_case(path, terms)
    assert verify("case", file, *options, "--save", "y.npy").json["verdict"] == "pass"

    y = np.load("y.npy")
    row = len(y) // 2
    y[row, 2] += 1e-11
    np.save("y.npy", y)
    ran = verify("case", file, *options, "--output", "y.npy")
    (output,) = ran.json["outputs"]
    assert (ran.status, output["violations"]) == (1, 1)
    assert (output["worst"]["row"], output["worst"]["column"]) == (row, 2)

    file = write_case(path, terms, f"direction = '{path}'\ntheta = ['1/10']")
    assert verify("case", file, *options, "--kernel", "mixed").status == 0


@pytest.mark.parametrize("name", ["bcsstk01", "494_bus", "olm1000"])
def test_unscaled_coefficients_overflow(verify, data, backend, name):
    file = write_case(data / "matrices" / f"{name}.mtx", [1] * 100)
    ran = verify("case", file, "--backend", backend.name)
    assert ran.status == 3
    assert "overflow" in ran.out
