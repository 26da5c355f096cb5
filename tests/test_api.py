import json
from fractions import Fraction
from pathlib import Path

import ml_dtypes
import networkx as nx
import numpy as np
import pytest
import scipy.sparse

import verify
from tests.support.devices import OWN_ARRAYS
from tests.support.kernels import horner

A, X = np.array([[2.0, 1], [0, 3]]), np.array([[1.0, 2], [3, 4]])
Y = np.array([[3.5, 6], [7.5, 10]])


def problem(**more):
    return verify.Filter(A, X, [1, "1/2"], **more)


def test_the_public_names():
    names = "CannotRunError Certificate Filter InputError Problem Reference Scan Softmax"
    names += " assert_accurate check load prepare"
    assert verify.__all__ == names.split()
    assert all(getattr(verify, name).__doc__ for name in verify.__all__)


@pytest.mark.parametrize(
    "a",
    [
        A,
        A.tolist(),
        A.astype(int),
        scipy.sparse.coo_matrix(A),
        scipy.sparse.lil_array(A),
        "a.mtx",
        Path("a.mtx"),
    ],
)
@pytest.mark.parametrize(
    "c",
    [
        (1, Fraction(1, 2)),
        np.array([1, 0.5], "f4"),
        [np.eye(2), np.float64(0.5)],
        np.array([np.eye(2), np.eye(2) / 2]),
    ],
)
def test_data_in_any_form(case, a, c):
    assert verify.check(verify.Filter(a, X, c), Y).verdict == "pass"


@pytest.mark.parametrize(
    "y",
    [Y, (Y,), [Y], Y.tolist(), np.asfortranarray(Y), "y.npy", Path("y.npy"), "compensated", horner],
)
def test_results_in_any_form(y):
    np.save("y.npy", Y)
    assert json.loads(verify.check(problem(), y).to_json())["verdict"] == "pass"


def test_outputs_may_be_paired_by_theta():
    sloped = verify.Filter([[2]], [1], [1, 1], direction=[[3]], theta=np.array([0, 0.5]))
    values = [np.array([v]) for v in (3.0, 3.0, 4.5, 3.0)]
    assert verify.check(sloped, tuple(values)).verdict == "pass"
    certificate = verify.check(sloped, [values[:2], values[2:]])
    assert [output.theta for output in certificate.outputs] == ["0", "0", "0.5", "0.5"]
    with pytest.raises(verify.InputError, match="1 given for 4 outputs"):
        verify.check(sloped, values[0])


def test_a_problem_keeps_its_own_copy_and_leaves_the_users_alone():
    a = scipy.sparse.csr_array(([1.0, 1, 1, 3], [1, 0, 0, 1], [0, 3, 4]))
    x = X.copy()
    held = verify.Filter(a, x, [1, 0.5])
    assert a.indices.tolist() == [1, 0, 0, 1]
    a.data[:], x[:] = 0, 0
    assert verify.check(held, Y).verdict == "pass"


@pytest.mark.parametrize("kind", [np.float32, np.float16, ml_dtypes.bfloat16])
def test_the_storage_type_is_the_inputs(kind):
    plan = verify.check(verify.Filter(A, X.astype(kind), [1, 0.5]), Y.astype(kind)).plan
    assert (plan.storage, plan.accumulate) == (np.dtype(kind).name, "float32")


def test_a_function_gets_the_kind_of_array_that_the_problem_was_given():
    torch = pytest.importorskip("torch")

    def kernel(A, X, C):
        assert A.layout == torch.sparse_csr and X.dtype == C.dtype == torch.float32
        return horner(A, X, C)

    tensors = (torch.tensor(array, dtype=torch.float32) for array in (A, X, [1, 0.5]))
    assert verify.check(verify.Filter(*tensors), kernel).function.arrays == "torch"


def test_load():
    certificate = verify.check(verify.load("ring-10k-q4"), "fma", rows=range(3))
    assert (certificate.verdict, certificate.outputs[0].audit.rows) == ("pass", [0, 1, 2])


def test_assert_accurate_says_where_by_how_much_and_why():
    assert verify.assert_accurate(problem(), Y).verdict == "pass"
    with pytest.raises(
        AssertionError, match=r"(?s)row 0, column 0 is off by.*ulps off.*transposed operator"
    ):
        verify.assert_accurate(problem(), X + A.T @ X / 2)
    with pytest.raises(AssertionError, match="UNDECIDED"):
        verify.assert_accurate(verify.Filter([[1e200]], [1], [1, 1, 1]), [np.inf])
    with pytest.raises(AssertionError, match="shape"):
        verify.assert_accurate(problem(), None)


def scales_x(A, X, C):
    Y = horner(A, X, C)
    X *= 2
    return Y


def rebinds_a(A, X, C):
    Y = horner(A, X, C)
    A.data = A.data * 2
    return Y


@pytest.mark.parametrize(
    ("kernel", "reason"),
    [
        (scales_x, "changed its input X"),
        (rebinds_a, "changed its input A"),
        (lambda X: X[:1], "returned the shape (1, 2), not (2, 2)"),
        (lambda X: None, "returned None, not an array"),
        (lambda X: (X, X), "a tuple of 2 items"),
        (lambda X: X * 1j, "wrong type"),
    ],
)
def test_a_wrong_shape_or_a_changed_input_fails(backend, kernel, reason):
    arrays = OWN_ARRAYS[backend.name]
    certificate = verify.check(problem(), kernel, backend=backend.name, arrays=arrays)
    assert certificate.verdict == "fail"
    assert reason in certificate.reason


@pytest.mark.parametrize("change", [lambda A, X: X.zero_(), lambda A, X: A.mul_(2) is None or X])
def test_a_changed_tensor_fails(backend, change):
    pytest.importorskip("torch")
    assert (
        "changed its input"
        in verify.check(problem(), change, backend=backend.name, arrays="torch").reason
    )


def test_arguments_go_by_name():
    def kernel(C, X, /, scale=1, *, A):
        return scale * horner(A, X, C)

    assert verify.check(problem(), kernel).verdict == "pass"
    assert verify.check(problem(), lambda **named: horner(**named)).verdict == "pass"


def test_what_a_function_raises_passes_through():
    with pytest.raises(ZeroDivisionError):
        verify.check(problem(), lambda X: 1 / 0)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: verify.Filter(A[:1], X, [1]), "not square"),
        (lambda: verify.Filter(A * np.nan, X, [1]), "not finite"),
        (lambda: verify.Filter(A * 1j, X, [1]), "complex"),
        (lambda: verify.Filter(A, [[1, 2], [3]], [1]), "not a dense array"),
        (lambda: verify.Filter(A, X), "exactly one"),
        (lambda: verify.Scan(None), "input: expected an array or a path, found None"),
        (lambda: verify.Filter(nx.path_graph(2), X, [1]), "A: .*to_scipy_sparse_array"),
        (lambda: verify.Filter(A, nx.path_graph(2), [1]), "input: .*to_scipy_sparse_array"),
        (lambda: verify.check(problem(), nx.pagerank(nx.path_graph("ab"))), "keyed by node"),
        (lambda: problem(accept={"rtol": 1}), "unknown key"),
        (lambda: verify.check("ring-10k-q4", Y), "expected a problem from Reference, Filter"),
        (lambda: verify.check(problem(), Y, backend="gpu"), "unknown backend"),
        (lambda: verify.check(problem(), horner, arrays="cupy", backend="cpu"), "need --backend"),
    ],
)
def test_bad_input(call, cause):
    with pytest.raises(verify.InputError, match=cause):
        call()


@pytest.mark.gpu
@pytest.mark.parametrize("where", ["cuda", "cpu"])
def test_tensors_on_a_gpu_are_judged_on_either_backend(where):
    torch = pytest.importorskip("torch")
    a, x, y = (torch.tensor(array, dtype=torch.float32).cuda() for array in (A, X, Y))
    held = verify.Filter(a.to_sparse_coo(), x, [1, 0.5])
    assert verify.check(held, y.T.contiguous().T, backend=where).verdict == "pass"
    (output,) = verify.check(held, y.T, backend=where).outputs
    assert (output.verdict, output.violations, output.dtype) == ("fail", 2, "float32")


def test_a_dictionary_of_keys_is_a_matrix_and_not_a_table():
    identity = scipy.sparse.dok_array(np.eye(2))
    problem = verify.Filter(np.eye(2), np.ones(2), [1], direction=identity)
    assert problem._case.problem.direction.toarray().tolist() == [[1, 0], [0, 1]]
