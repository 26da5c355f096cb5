"""A result in a file gets the verdict and the figures of the array that was saved."""

import struct
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import scipy.io
import scipy.sparse

import verify

X = np.random.default_rng(0).normal(size=(6, 40))
WRITERS = {
    "y.mtx": scipy.io.mmwrite,
    "sparse.mtx": lambda name, y: scipy.io.mmwrite(name, scipy.sparse.coo_array(y)),
    "nine.txt": lambda name, y: np.savetxt(name, y, "%.9g"),
    "twelve.txt": lambda name, y: np.savetxt(name, y, "%.12g"),
    "exponents.csv": lambda name, y: np.savetxt(name, y, "%.8e", ","),
    "shortest.txt": lambda name, y: Path(name).write_text(
        "\n".join(" ".join(map(str, row)) for row in y)
    ),
}


def output(problem, y):
    return verify.check(problem, y, backend="cpu", budget=1).outputs[0]


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("kind", ["f4", "f2", ml_dtypes.bfloat16])
def test_text_is_read_as_the_type_that_it_was_printed_from(name, kind):
    x = X.astype(kind)
    problem, y = verify.Scan(x), x.astype("f4").cumsum(1).astype(kind)
    WRITERS[name](name, y.astype("f4") if name.endswith(".mtx") else y)
    assert output(problem, name) == output(problem, y) and output(problem, y).verdict == "pass"


def test_text_of_a_wider_or_a_declared_type():
    x = X.astype("f2")
    y = x.astype("f4").cumsum(1) / np.float32(1 + 2**-20)
    np.savetxt("y.txt", y, "%.9g")
    for problem in (verify.Scan(x), verify.Scan(X, result="float32")):
        assert output(problem, "y.txt") == output(problem, y)
    problem = verify.Scan(X.astype("f4"), accept={"max_abs": "1e-12"})
    np.savetxt("y.txt", X.astype("f4").cumsum(1, dtype="f8"), "%.17g")
    found = output(problem, "y.txt")
    assert (found.verdict, found.dtype) == ("pass", "float64")


def test_a_wrong_number_is_not_rounded_to_the_right_one():
    problem = verify.Scan(np.array([128, 128], ml_dtypes.bfloat16), accept={"max_abs": 0})
    for last, verdict in ((256, "pass"), (257, "fail"), (256.5, "fail")):
        Path("y.txt").write_text(f"128\n{last}\n")
        assert output(problem, "y.txt").verdict == verdict


def test_too_few_digits_are_named():
    x = X.astype("f4")
    np.savetxt("y.txt", x.cumsum(1), "%.4g")
    found = output(verify.Scan(x), "y.txt")
    assert found.verdict == "fail" and "only 4 significant digits" in found.diagnosis.causes[-1]


def save_as_matlab_does(name, whole, kind):
    """With the class of `kind`, and the values stored as the integers that they are."""
    scipy.io.savemat(name, {"x": whole})
    content = bytearray(Path(name).read_bytes())
    struct.pack_into("B", content, 144, {"double": 6, "single": 7}[kind])  # Its class.
    Path(name).write_bytes(content)


@pytest.mark.long
def test_a_matlab_array_has_its_class_however_it_is_stored():
    x = np.arange(1, 13, dtype=np.uint16).reshape(3, 4)
    save_as_matlab_does("x.mat", x, "single")
    y = np.exp(x - x.max(1, keepdims=True).astype("f4"))
    found = output(verify.Softmax("x.mat"), y / y.sum(1, keepdims=True))
    assert (found.verdict, found.dtype) == ("pass", "float32")
    save_as_matlab_does("y.mat", x.cumsum(1, dtype=np.uint16), "double")  # These are no raw bits.
    assert output(verify.Scan(x.astype(ml_dtypes.bfloat16)), "y.mat").verdict == "pass"
