"""A function is handed the layout that the user gave, so it passes only if its real result does."""

from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest
import scipy.io
import scipy.sparse

import verify
from tests.support.devices import OWN_ARRAYS
from tests.support.kernels import horner
from verify.backends.exchange import adopt, to_host
from verify.backends.libraries import LIBRARIES, jax_with_64_bits

BIG = np.random.default_rng(0).normal(size=(12, 10)).astype("f4")
A = scipy.sparse.random_array((6, 6), density=0.6, rng=1, format="csr", dtype="f4")
VIEWS = {
    "transposed": lambda x: x.T,
    "columns": lambda x: x[:, 1:7],
    "steps": lambda x: x[::2, 1::3],
    "misaligned": lambda x: x.reshape(-1)[1:49].reshape(6, 8),
    "permuted": lambda x: x.reshape(3, 4, 10).swapaxes(1, 2),
    "one column": lambda x: x[:, 3],
}


def placement(x):
    array = adopt(x)[0]
    address = array.ctypes.data if isinstance(array, np.ndarray) else array.data.ptr
    return array.shape, array.strides, address % 16, to_host(x).tobytes()


def handed(problem, **options):
    seen = []

    def look(x):
        seen.append(placement(x))
        return x

    verify.check(problem, look, probes=False, **options)
    return seen[0]


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("library", ["own", "torch"])
@pytest.mark.parametrize("kind", ["f4", ml_dtypes.bfloat16])
def test_strides_and_alignment_are_the_users(backend, view, library, kind):
    x = backend.upload(BIG.astype(kind))
    if library == "torch":
        torch = pytest.importorskip("torch")
        x = torch.tensor(BIG, device=backend.name).to(getattr(torch, np.dtype(kind).name))
    x = VIEWS[view](x)
    assert handed(verify.Scan(x), backend=backend.name) == placement(x)


@pytest.mark.parametrize(
    "x",
    [
        BIG[::-1, ::-2],
        np.broadcast_to(BIG[0], (5, 10)),
        np.lib.stride_tricks.sliding_window_view(BIG[0], 4),
    ],
)
def test_reversed_repeated_and_overlapping_views(backend, x):
    library = OWN_ARRAYS[backend.name]
    assert handed(verify.Scan(x), backend=backend.name, arrays=library) == placement(x)
    for library in ("torch", "jax"):  # Neither has every such stride.
        pytest.importorskip(library)
        assert handed(verify.Scan(x), backend=backend.name, arrays=library)[3] == x.tobytes()


def test_vast_gaps_are_cut_short():
    x = np.zeros((40, 100_001), "f4")[:, :3]
    x[:] = np.random.default_rng(0).normal(size=x.shape)
    _, (pitch, step), _, values = handed(verify.Scan(x), backend="cpu")
    assert (step, values) == (4, x.tobytes()) and 12 < pitch < 200 and pitch % 16 == 400_004 % 16


def in_c_order(x):
    """As a kernel that is given only a pointer reads it."""
    return x.ravel("K").reshape(x.shape)


def test_a_function_that_ignores_strides_fails_as_its_result_does():
    x = np.asfortranarray(BIG[:6, :3])
    np.save("x.npy", x)
    problems = {
        verify.Scan(x): lambda x: in_c_order(x).cumsum(-1),
        verify.Filter(A, x, [1, 2]): lambda A, X, C: horner(A, in_c_order(X), C),
        verify.Filter(A, "x.npy", [1, 2]): lambda A, X, C: horner(A, in_c_order(X), C),
    }
    for problem, function in problems.items():
        found = verify.check(problem, function, backend="cpu")
        assert found.outputs[0].verdict == "fail"
        assert any("strides (1, 6)" in note for note in found.notes)


def test_probes_keep_the_order_that_a_function_needs():
    def by_columns(x):
        assert x.flags.f_contiguous
        return x.cumsum(-1)

    assert verify.check(verify.Scan(BIG.T), by_columns, backend="cpu").verdict == "pass"

    def filter_by_columns(A, X, C):
        assert X.flags.f_contiguous
        return horner(A, X, C)

    problem = verify.Filter(A, BIG[:4, :6].copy().T, [1, 2])
    found = verify.check(problem, filter_by_columns, backend="cpu")
    assert (found.verdict, len(found.function.probes.passed)) == ("pass", 12)


def test_a_probe_of_the_shape_of_a_repeated_row_has_its_own_values():
    problem = verify.Scan(np.broadcast_to(BIG[0, :7], (2, 7)))
    assert verify.check(problem, lambda x: x.cumsum(-1), backend="cpu").verdict == "pass"


def test_a_declared_layout_comes_first_and_a_matlab_file_has_none():
    assert handed(verify.Scan(BIG.T, layout={"step": 2}), backend="cpu")[1] == (96, 8)
    scipy.io.savemat("x.mat", {"x": BIG})
    assert handed(verify.Scan("x.mat"), backend="cpu")[1] == (40, 4)


def unsorted(repeats=False):
    """Each row runs backward, and perhaps twice, after a stored zero."""
    rows = [slice(*A.indptr[n : n + 2]) for n in range(6)]
    indices = [np.r_[0, np.tile(A.indices[row][::-1], 1 + repeats)] for row in rows]
    data = [np.r_[0, np.tile(A.data[row][::-1], 1 + repeats) / 3].astype("f4") for row in rows]
    indptr = np.cumsum([0, *map(len, indices)])
    return scipy.sparse.csr_array((np.concatenate(data), np.concatenate(indices), indptr), (6, 6))


@pytest.mark.parametrize("library", ["own", "torch", "jax"])
@pytest.mark.parametrize("repeats", [False, True])
@pytest.mark.filterwarnings("ignore:Sparse")
def test_csr_keeps_its_order_its_repeats_and_its_zeros(backend, library, repeats):
    name = OWN_ARRAYS[backend.name] if library == "own" else library
    pytest.importorskip(name)
    own, seen = unsorted(repeats), []
    due = [own.data.tolist(), own.indices.tolist(), own.indptr.tolist()]
    parts = (own.data, own.indices.astype("i4"), own.indptr.astype("i4"))
    given = LIBRARIES[name](backend).sparse(parts, own.shape)

    def look(A, X, E, theta):
        for m in (A, E):
            is_torch = hasattr(m, "crow_indices")
            arrays = (m.values(), m.col_indices(), m.crow_indices()) if is_torch else None
            seen.append([a.tolist() for a in arrays or (m.data, m.indices, m.indptr)])
        assert name != "jax" or not (A.indices_sorted or A.unique_indices)
        return X, X

    problem = verify.Filter(given, BIG[:6], [1, 2], direction=given)
    verify.check(problem, look, backend=backend.name, arrays=name, probes=False)
    assert seen[:2] == [due, due]


def test_a_function_that_assumes_sorted_indices_fails_as_its_result_does():
    def by_search(A, X):
        Y = 0 * X
        for row, column in np.ndindex(A.shape):
            span = slice(*A.indptr[row : row + 2])
            at = np.searchsorted(A.indices[span], column)
            if column in A.indices[span][at : at + 1]:
                Y[row] += A.data[span][at] * X[column]
        return Y

    scipy.sparse.save_npz("a.npz", unsorted())
    for a, verdict in ((unsorted(), "fail"), ("a.npz", "fail"), (unsorted().tocoo(), "pass")):
        problem = verify.Filter(a, BIG[:6], [0, 1])
        assert verify.check(problem, by_search, backend="cpu", probes=False).verdict == verdict


@pytest.mark.parametrize("repeats", [False, True])
def test_sorting_a_matrix_in_place_does_not_change_it_but_scaling_does(backend, repeats):
    def tidy(A, X, C):
        A.sum_duplicates()
        return horner(A, X, C)

    def spoil(A, X, C):
        Y = tidy(A, X, C)
        A.data[-1] *= 1.0001
        return Y

    problem = verify.Filter(unsorted(repeats), BIG[:6], [1, 2])
    options = {"backend": backend.name, "probes": False}
    options["arrays"] = OWN_ARRAYS[backend.name]
    assert verify.check(problem, tidy, **options).verdict == "pass"
    assert "changed its input A" in verify.check(problem, spoil, **options).reason


def test_jax_has_64_bits_only_where_the_case_or_the_program_has(backend):
    jnp = pytest.importorskip("jax.numpy")
    x = np.float32([[2**24, 1, -(2**24), 1]])

    def widened(x):
        """Without 64-bit types, JAX takes this for float32."""
        return jnp.cumsum(x.astype(jnp.result_type(float)), -1).astype(x.dtype)

    problem = verify.Scan(jnp.asarray(x), arithmetic={"accumulate": "float64"})
    options = {"backend": backend.name, "probes": False}
    assert verify.check(problem, widened(jnp.asarray(x)), **options).verdict == "fail"
    assert verify.check(problem, widened, **options).verdict == "fail"
    with jax_with_64_bits():
        assert verify.check(problem, widened, **options).verdict == "pass"
    problem = verify.Scan(x.astype("f8"), arrays="jax")
    assert verify.check(problem, widened, **options).verdict == "pass"


def test_jax_gets_the_current_gpu(monkeypatch):
    jax = pytest.importorskip("jax")
    gpus = [SimpleNamespace(local_hardware_id=number) for number in range(2)]
    for name in ("devices", "local_devices"):
        monkeypatch.setattr(jax, name, lambda backend: gpus)
    monkeypatch.setattr(jax, "device_put", lambda array, device: device)
    monkeypatch.setattr("verify.backends.libraries.Gpu", SimpleNamespace)

    def placed(number):
        cupy = SimpleNamespace(cuda=SimpleNamespace(Device=lambda: SimpleNamespace(id=number)))
        return LIBRARIES["jax"](SimpleNamespace(name="cuda", xp=cupy)).dense("x", BIG, None)

    assert placed(1) is gpus[1]
    with pytest.raises(verify.CannotRunError, match="does not see GPU 2"):
        placed(2)


def test_repeats_that_a_function_never_sees_do_not_widen_its_allowance():
    a = scipy.sparse.coo_array(([2.0**20, -(2.0**20), 0.3], ([0, 0, 0], [1, 1, 1])), shape=(2, 2))
    problem = verify.Filter(a, np.float32([0.1, 0.7]), [0, 1])
    functions = lambda A, X: A @ X, lambda A, X: A @ X.astype("f2").astype("f4")
    verdicts = [verify.check(problem, f, backend="cpu", probes=False).verdict for f in functions]
    assert verdicts == ["pass", "fail"]
