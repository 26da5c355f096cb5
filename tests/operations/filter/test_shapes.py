"""Filters with many channels, or with coefficients that change the number of channels."""

import copy
from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse

import verify
from tests.support import exact, problems
from tests.support.packets import rechecked, witnessed
from verify.operations.filter.plan.coefficients import spectral_norms
from verify.operations.filter.polynomial import Polynomial

# The channels of the input and after each stage. None is a stage of scalars.
WIDTHS = [(5, 2), (1, 6), (7, 1), (3, 70), (130, 4), (67, 67), (71, None), (6, 9, None, 2)]


def drawn(widths, rows=9, **more):
    random = np.random.default_rng(widths[0])
    a, e = (scipy.sparse.random_array((rows, rows), density=3 / rows, rng=n) / 2 for n in (0, 1))
    x, stages, width = random.normal(size=(rows, widths[0])), [], widths[0]
    for height in widths[1:]:
        stages.append(random.normal(size=(3, height, width) if height else 3))
        width = height or width
    return verify.Filter(a, x, stages=stages, direction=e if "theta" in more else None, **more)


@pytest.mark.parametrize("more", [{}, {"theta": "1/3"}], ids=["value", "direction"])
@pytest.mark.parametrize("widths", WIDTHS, ids=str)
def test_the_enclosure_holds_the_truth_and_is_narrow(widths, more, backend):
    case = drawn(widths, 5, **more)._case
    (truth,) = case.plan().truths(backend)
    due = exact.truth(case.problem, case.problem.thetas[0].value)
    for reference, y in zip(truth.references, due, strict=True):
        centres, radii = exact.centres_and_radii(reference.balls)
        assert (abs(centres - y) <= radii).all()
        assert radii.max() <= abs(y).max() * Fraction(1, 10**27)


@pytest.mark.parametrize("widths", WIDTHS, ids=str)
def test_our_kernels_pass_and_one_rounds_correctly(widths, backend):
    problem = drawn(widths)._case.problem
    for kernel in ("fma", "compensated", "wide", "scipy" if backend.name == "cpu" else "cupy"):
        assert problems.certify(problem, backend, kernel).verdict == "pass"
    (y,) = problems.outputs_of(problem, "correctly-rounded", backend)
    assert np.array_equal(y, exact.truth(problem, 0)[0].astype(float))


def horner(A, X, C):
    y = 0
    for k in reversed(range(len(C))):
        y = (A @ y if k + 1 < len(C) else 0) + (X * C[k] if C.ndim == 1 else X @ C[k].T)
    return y


@pytest.mark.long
@pytest.mark.parametrize("widths", [(130, 4), (71, None)], ids=str)
def test_a_function_passes_with_its_probes_unless_it_skips_a_channel(widths, backend):
    def skipping(A, X, C):
        return horner(A, X * (np.arange(X.shape[1]) != 66), C)

    problem, options = drawn(widths, 300, arrays="numpy"), {"backend": backend.name}
    assert verify.check(problem, horner, **options).verdict == "pass"
    assert verify.check(problem, skipping, **options).verdict == "fail"


@pytest.mark.parametrize(
    "more", [{}, {"basis": "chebyshev", "interval": [-2, 2]}], ids=["powers", "chebyshev"]
)
@pytest.mark.parametrize(
    "widths", [(5, 2), (1, 6), (3, 70), (70, 3), (71, None), WIDTHS[-1]], ids=str
)
def test_a_replay_recomputes_the_truth(widths, more):
    certificate, witness = witnessed(drawn(widths, 40, **more)._case.problem)
    log = rechecked(certificate, witness)
    assert (certificate["verdict"], log.faults) == ("pass", [])
    assert log.rows > 0
    assert certificate["outputs"][0]["audit"]["proved_bits"] >= 200
    changed = copy.deepcopy(witness)
    changed["input"]["0"][-1] *= 1 + 1e-12
    assert "outside the prover's enclosure" in str(rechecked(certificate, changed).faults)


@pytest.mark.long
@pytest.mark.parametrize("shape", [(1, 1), (300, 2)])
def test_a_small_world_is_audited_and_rechecked_in_part(shape):
    a = scipy.sparse.random_array((6000, 6000), density=1e-3, rng=0, format="csr") / 6
    random = np.random.default_rng(0)
    wide, c = shape == (1, 1), random.normal(size=(20, *shape))
    x = random.normal(size=(6000, 100 if wide else 2))
    certificate, witness = witnessed(verify.Filter(a, x, c.ravel() if wide else c)._case.problem)
    audit, log = certificate["outputs"][0]["audit"], rechecked(certificate, witness)
    assert audit["whole_graph"]
    assert audit["proved_bits"] >= 200
    assert (log.faults, log.parts) == ([], 1)


@pytest.mark.parametrize("shape", [(1, 9), (9, 1), (3, 8), (8, 3)])
def test_the_norm_of_a_rectangle_is_bounded_closely(shape):
    matrix = np.random.default_rng(0).normal(size=shape)
    (bound,) = map(Fraction, spectral_norms(matrix[None]))
    assert exact.norm_is_at_most(exact.fractions(matrix), bound)
    assert not exact.norm_is_at_most(exact.fractions(matrix), bound * Fraction(999_999, 10**6))


def test_a_shape_is_part_of_the_coefficients_hash():
    one, two = Fraction(1), Fraction(2)
    assert Polynomial.of([[[one, two]]]).digest() != Polynomial.of([[[one], [two]]]).digest()


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"coefficients": np.ones((2, 5, 3))}, r"needs .* \(degree \+ 1, channels out, 5\)"),
        ({"coefficients": [np.ones((3, 5)), 1]}, "C_1: expected a 3 by 5 matrix"),
        ({"coefficients": [np.ones((3, 5)), np.ones((2, 5))]}, "C_1: expected a 3 by 5 matrix"),
        ({"stages": [[np.ones((3, 5))], [np.ones((3, 5))]]}, r"stages\[1\].* is 3 wide"),
        ({"coefficients": np.ones((1, 4097, 5))}, "the limit is 4,096"),
    ],
)
def test_coefficients_that_do_not_fit_are_refused(keys, cause):
    with pytest.raises(verify.InputError, match=cause):
        verify.Filter(np.eye(4), np.ones((4, 5)), **keys)


def test_a_prepared_kernel_takes_the_inputs_shape_and_no_other():
    c = np.random.default_rng(0).integers(9, size=(2, 4, 100)).astype(float)
    apply = verify.prepare(verify.Filter(np.eye(7), x := np.ones((7, 100)), c), backend="cpu")
    assert np.array_equal(apply(x), x @ c.sum(axis=0).T)
    with pytest.raises(verify.InputError, match=r"shape \(7, 100\)"):
        apply(np.ones((7, 4)))


def test_large_coefficients_are_exported_as_a_file():
    case = drawn((130, 40, 3))._case
    keys, files = case.plan().export()
    first, second = keys["stages"]
    again = verify.Filter(files["A.mtx"], files["X.npy"], stages=[files[first], second])
    assert again._case.problem.hashes() == case.problem.hashes()
