"""Kernels that are right on the case's own input, and wrong on others."""

import itertools
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

import verify
from tests.support.kernels import apart, horner
from verify import cli


def benign(**more):
    """Symmetric, of even size, with scalar coefficients, short rows and no empty one."""
    a = scipy.sparse.diags_array([0.25, 0.5, 0.25], offsets=[-1, 0, 1], shape=(64, 64))
    x = np.random.default_rng(0).normal(size=(64, 4))
    return verify.Filter(a, x, ["1", "1/2", "1/3"], **more)


def transposed_operator(A, X, C):
    return horner(A.T, X, C)


def transposed_coefficients(A, X, C):
    return horner(A, X, C.swapaxes(1, 2))


def even_rows_only(A, X, C):
    Y = horner(A, X, C)
    Y[len(Y) // 2 * 2 :] = 0
    return Y


def first_1024_entries(A, X, C):
    A = A.copy()
    for start, stop in itertools.pairwise(A.indptr):
        A.data[start + 1024 : stop] = 0
    return horner(A, X, C)


def skips_empty_rows(A, X, C):
    return horner(A, X, C) * (np.diff(A.indptr) > 0)[:, None]


def pairs_of_channels(A, X, C):
    Y = horner(A, X, C)
    Y[:, Y.shape[1] // 2 * 2 :] = np.nan
    return Y


def float32_operator(A, X, C):
    return horner(A.astype(np.float32), X, C)


@pytest.mark.parametrize(
    ("kernel", "probe", "most_rows"),
    [
        (transposed_operator, "asymmetric, exact", 2),
        (transposed_coefficients, "asymmetric, exact", 2),
        (even_rows_only, "empty rows, exact", 3),
        (first_1024_entries, "hub row, exact", 1031),
        (skips_empty_rows, "empty rows, exact", 2),
        (pairs_of_channels, "three channels, exact", 2),
        (float32_operator, "asymmetric", 2),
    ],
)
def test_a_probe_finds_it_and_leaves_a_small_case_that_still_fails(kernel, probe, most_rows):
    assert verify.check(benign(), kernel, probes=False).verdict == "pass"
    certificate = verify.check(benign(), kernel)
    failure = certificate.function.probes.failure
    assert (certificate.verdict, failure.name) == ("fail", probe)
    assert len(np.load(Path(failure.case).with_name("X.npy"))) <= most_rows
    assert (
        verify.check(verify.load(failure.case), kernel, probes=False, arrays="numpy").verdict
        == "fail"
    )
    assert (
        verify.check(verify.load(failure.case), horner, probes=False, arrays="numpy").verdict
        == "pass"
    )


def test_a_direction_that_does_not_commute():
    def commuting(A, X, C, E, theta):
        B, lowered = A + theta * E, C[1:] * np.arange(1, len(C))[:, None, None]
        return horner(B, X, C), horner(B, E @ X, lowered)

    problem = benign(direction=scipy.sparse.eye_array(64))
    assert verify.check(problem, apart).verdict == "pass"
    assert verify.check(problem, commuting, probes=False).verdict == "pass"
    failure = verify.check(problem, commuting).function.probes.failure
    assert "assumes A and E commute" in failure.causes[0]
    assert cli.run(failure.command.split()[1:]) == 1  # From its saved outputs.


def test_an_exact_probe_sees_what_a_16_bit_allowance_cannot():
    def slightly_off(A, X, C):
        return (1.008 * horner(A, X.astype("f4"), C.astype("f4"))).astype(X.dtype)

    assert verify.check(benign(storage="bfloat16"), slightly_off, probes=False).verdict == "suspect"
    assert verify.check(benign(storage="bfloat16"), slightly_off).verdict == "fail"


def test_skipped_probes_are_said_to_be_skipped():
    y = []
    verify.check(benign(), lambda A, X, C: y.append(horner(A, X, C)) or y[-1], probes=False)
    for problem, kernel, why in [
        (benign(), lambda X: y[0], "does not take A"),
        (benign(accept={"relative": 1e-12}), horner, "[accept]"),
    ]:
        probes = verify.check(problem, kernel).function.probes
        assert probes.passed == []
        assert why in probes.skipped


def test_a_failure_that_cannot_be_saved_still_fails():
    Path("verify-probes").write_text("mine")
    certificate = verify.check(benign(), transposed_operator)
    assert certificate.verdict == "fail"
    assert "verify-probes" in certificate.function.probes.failure.unsaved


@pytest.mark.parametrize(("second", "verdict"), [(1 + 2.0**-52, "pass"), (1.001, "fail")])
def test_a_second_run_is_compared_and_judged(second, verdict):
    factors, buffer = iter([1, second]), np.empty((64, 4))

    def unsteady(A, X, C):
        return np.multiply(horner(A, X, C), next(factors), out=buffer)

    certificate = verify.check(benign(), unsteady, probes=False)
    assert (certificate.verdict, certificate.function.repeatable) == (verdict, False)
