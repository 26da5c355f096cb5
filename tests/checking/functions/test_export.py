from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse

from tests.support.kernels import apart
from verify.operations import cases


@pytest.mark.parametrize(
    "changes",
    [
        {"coefficients": '[0.1, "1/3", "1e-400", [[1, 2], [3, "1/7"]]]', "truncation": '"1e-3"'},
        {
            "coefficients": None,
            "stages": '[[1, "1/3"], [0.5, 2]]',
            "accept": '{ relative = "1e-9" }',
        },
        {"storage": '"bfloat16"', "arithmetic": '{ flush = true, order = "horner" }'},
        {"direction": '"e.mtx"', "theta": '[0.1, "1/3"]', "storage": '"float32"'},
    ],
)
def test_an_exported_case_is_the_same_case(verify, case, changes):
    assert verify("export", case(**changes), "out").status == 0
    old, new = (verify("case", file, "--json").json for file in ("case.toml", "out/case.toml"))
    assert old | {"case": None} == new | {"case": None}


@pytest.mark.parametrize("suffix", ["npy", "mtx", "csv", "mat"])
def test_a_result_from_the_files_alone_passes_in_any_format(verify, case, suffix):
    verify(
        "export",
        case(direction='"e.mtx"', theta='["1/3"]', coefficients='[1, "1/3", "1/7"]'),
        "out",
    )
    a = scipy.sparse.csr_array(
        tuple(np.load(f"out/A_{k}.npy") for k in ("data", "indices", "indptr"))
    )
    x, c, (theta,) = (np.load(f"out/{name}.npy") for name in ("X", "C", "theta"))
    assert np.array_equal(scipy.io.mmread("out/C.mtx"), np.vstack(c))
    save = {
        "npy": np.save,
        "mtx": scipy.io.mmwrite,
        "csv": lambda name, y: np.savetxt(name, y, delimiter=","),
        "mat": lambda name, y: scipy.io.savemat(name, {"Y": y}),
    }[suffix]
    for name, y in zip("ab", apart(a, x, c, scipy.io.mmread("out/E.mtx"), theta), strict=True):
        save(f"{name}.{suffix}", y)
    assert (
        verify("case", "out/case.toml", f"--output=a.{suffix}", f"--output=b.{suffix}").status == 0
    )
    assert (
        verify("case", "out/case.toml", f"--output=b.{suffix}", f"--output=a.{suffix}").status == 1
    )


def test_only_the_planned_coefficients_are_exported(verify):
    verify("export", "ring-10k-q4", "out")
    assert np.load("out/C.npy").shape == (16, 4, 4)
    assert cases.load("out/case.toml").problem.polynomial.degree == 48


def test_nothing_in_the_folder_is_lost(verify, case):
    assert [verify("export", case(), "out").status for _ in range(2)] == [0, 0]
    before = {path: path.read_bytes() for path in Path("out").iterdir()}
    ran = verify("export", case(coefficients="[2]"), "out")
    assert (ran.status, "exists, and differs" in ran.err) == (2, True)
    assert {path: path.read_bytes() for path in Path("out").iterdir()} == before
    assert verify("export", case(), "a.mtx").status == 2
