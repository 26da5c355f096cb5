import numpy as np
import pytest

import verify
from tests.support.kernels import horner
from verify.checking.judge.diagnosis import clusters
from verify.checking.protocol.problem import OutputSpec
from verify.numerics.formats import TF32, Arithmetic
from verify.operations.filter.ring import ring

A, X, POLYNOMIAL, _ = ring(2000, 4, False)
C = POLYNOMIAL.words.high[:5]
Y = horner(A, X, C)


def diagnose(y, **more):
    certificate = verify.check(verify.Filter(A, X, C, **more), y, rows="0")
    assert certificate.verdict == "fail"
    return certificate.outputs[0].diagnosis


def spec(*shape):
    return OutputSpec("value", shape, Arithmetic())


def changed(where, value):
    y = Y.copy()
    y[where] = value
    return y


@pytest.mark.parametrize(
    ("y", "cause"),
    [
        (horner(A.astype("f4"), X.astype("f4"), C.astype("f4")), "float32 precision"),
        (Y.astype("f4").astype("f8"), "float32 precision"),
        (horner(A, TF32.round(X), TF32.round(C)), "TF32"),
        (horner(A, X, C.astype("f4")), "float32 coefficients"),
        (horner(A, X, C[:-1]), "a dropped last term"),
        (horner(A, X, C.swapaxes(1, 2)), "transposed coefficients"),
        (horner(A.T, X, C), "a transposed operator"),
        (changed(np.s_[1984:], 0), "unwritten cells"),
        (changed(np.s_[7, 1], np.nan), "unwritten cells"),
        (Y * (1 + 1e-8), "a wrong factor"),
        (np.vectorize(lambda v: float(f"{v:g}"))(Y), "only 6 significant digits"),
    ],
)
def test_the_first_cause_named_is_the_true_one(y, cause):
    assert cause in diagnose(y).causes[0]


@pytest.mark.parametrize("y", [changed(np.s_[77], Y[77] + 1e-7), Y + 0.3 * np.sin(Y * 99)])
def test_no_cause_is_named_without_evidence(y):
    assert diagnose(y).causes == []


def test_tf32_is_found_in_a_float32_kernel():
    y = horner(A, TF32.round(X), TF32.round(C)).astype("f4")
    assert "TF32" in diagnose(y, storage="float32").causes[0]


def test_the_worst_elements_come_first():
    y = Y.copy()
    y[[5, 900, 40], [1, 0, 3]] += [1e-9, 1e-3, 1e-6]
    worst = diagnose(y).worst
    assert [(element.row, element.column) for element in worst] == [(900, 0), (40, 3), (5, 1)]
    assert (worst[0].value, worst[0].truth) == (y[900, 0], pytest.approx(Y[900, 0], abs=1e-14))
    assert worst[0].ulps == pytest.approx(1e-3 / np.spacing(abs(Y[900, 0])))
    assert 0 < worst[0].allowance < 1e-13


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        (np.s_[1984:], ["in rows 1984 to 1999 (the last)", "in every column"]),
        (np.s_[:, 3], ["in every row", "in column 3"]),
        (
            np.s_[31::32, :2],
            [
                "in 62 of 2,000 rows, from 31 to 1983",
                "in columns 0, 1",
                "with period 32: row mod 32 is 31",
            ],
        ),
    ],
)
def test_clusters(where, expected):
    assert clusters(np.flatnonzero(changed(where, 0) != Y), spec(*Y.shape)) == expected


def test_a_period_with_several_residues_and_none_by_chance():
    rows = np.arange(5000)
    assert clusters(rows[rows % 128 >= 125], spec(5000, 1))[2].startswith("with period 128")
    for seed in range(50):
        some = np.sort(np.random.default_rng(seed).choice(5000, 5 + 9 * seed, replace=False))
        assert len(clusters(some, spec(5000, 1))) == 2


def test_a_fault_in_four_axes_is_named_by_its_own_index():
    x = np.random.default_rng(0).normal(size=(2, 3, 4, 200)).astype("f4")
    y = x.cumsum(-1)
    y[1, :, 2, 128:] += 1
    y[1, 0, 2, 130] = 1e6
    certificate = verify.check(verify.Scan(x), y, budget=1)
    (output,) = certificate.outputs
    assert certificate.reason.startswith("index [1, 0, 2, 130] is off by")
    assert (output.shape, output.worst.index) == ([2, 3, 4, 200], [1, 0, 2, 130])
    assert (output.worst.row, output.worst.column, output.theta) == (14, 130, None)
    assert output.diagnosis.clusters == [
        "along axis 0, at position 1",
        "along axis 1, at every position",
        "along axis 2, at position 2",
        "along axis 3, at positions 128 to 199 (the last)",
    ]
    with pytest.raises(AssertionError, match=r"worst +index +output.*\n +\[1, 0, 2, 130\] "):
        verify.assert_accurate(verify.Scan(x), y, budget=1)
