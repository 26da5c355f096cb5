import ml_dtypes
import numpy as np
import pytest
import scipy.sparse

from verify.backends.exchange import adopt, to_host, widened
from verify.backends.libraries import jax_with_64_bits
from verify.backends.sparse import sparse_to_scipy

gpu = pytest.mark.gpu
WHERE = ["cpu", pytest.param("cuda", marks=gpu)]
TYPES = ["float64", "float32", "float16", "bfloat16"]


def patterns(name):
    """Zeros of both signs, subnormals, infinities, NaNs and seeded others."""
    kind = np.dtype(getattr(ml_dtypes, name, name))
    bits = np.random.default_rng(0).integers(256, size=48 * kind.itemsize, dtype=np.uint8)
    array = bits.view(kind)
    array[:5] = [0.0, -0.0, ml_dtypes.finfo(kind).smallest_subnormal, np.inf, np.nan]
    return array.reshape(8, 6)


def same_bits(found, expected):
    return (found.dtype, found.shape, found.tobytes()) == (
        expected.dtype,
        expected.shape,
        expected.tobytes(),
    )


@pytest.mark.parametrize("where", WHERE)
@pytest.mark.parametrize("name", TYPES)
def test_tensors_keep_their_bits_through_any_strides(where, name):
    torch, array = pytest.importorskip("torch"), patterns(name)
    tensor = torch.from_numpy(array.view(f"i{array.itemsize}")).to(where).view(getattr(torch, name))
    assert same_bits(to_host(tensor.clone().requires_grad_()), array)
    assert same_bits(to_host(tensor.T[1:, ::2]), array.T[1:, ::2])
    assert same_bits(to_host(tensor[:1].expand(3, 6)), array[[0, 0, 0]])


@pytest.mark.parametrize("where", WHERE)
@pytest.mark.parametrize("name", TYPES)
def test_jax_arrays_keep_their_bits(where, name):
    jax = pytest.importorskip("jax")
    with jax_with_64_bits():
        assert same_bits(
            to_host(jax.device_put(patterns(name), jax.devices(where)[0])), patterns(name)
        )


@gpu
@pytest.mark.parametrize("name", TYPES)
def test_cupy_arrays_keep_their_bits_through_any_strides(gpu, name):
    assert same_bits(
        to_host(gpu.upload(patterns(name))[::-1, 1::2].T), patterns(name)[::-1, 1::2].T
    )


@gpu
def test_work_queued_on_a_side_stream_is_awaited():
    torch = pytest.importorskip("torch")
    result = torch.zeros(1000, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(500_000_000)
        result += 1
    assert to_host(result).min() == 1


def test_an_object_with_nothing_but_dlpack():
    array = np.arange(6.0).reshape(2, 3).T

    class Plain:
        __dlpack__, __dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    assert same_bits(to_host(Plain()), array)


DENSE = np.array([[0, 1.5, 0], [-2, 0, 0], [0, 3, 4]], dtype="f4")


@pytest.mark.parametrize("where", WHERE)
@pytest.mark.filterwarnings("ignore:Sparse")
def test_sparse_tensors(where):
    tensor = pytest.importorskip("torch").from_numpy(DENSE).to(where)
    for matrix in (
        tensor.to_sparse_coo(),
        tensor.to_sparse_csr(),
        tensor.bfloat16().to_sparse_csc(),
    ):
        assert np.array_equal(sparse_to_scipy(matrix).toarray(), DENSE)


def test_sparse_matrices_of_jax():
    sparse = pytest.importorskip("jax.experimental.sparse")
    for matrix in (sparse.BCOO.fromdense(DENSE, nse=7), sparse.BCSR.fromdense(DENSE)):
        assert np.array_equal(sparse_to_scipy(matrix).toarray(), DENSE)


@gpu
def test_sparse_matrices_of_cupy(gpu):
    assert np.array_equal(
        sparse_to_scipy(gpu.upload_sparse(scipy.sparse.csr_array(DENSE))).toarray(), DENSE
    )


@gpu
@pytest.mark.parametrize("name", TYPES)
def test_a_result_on_the_gpu_is_widened_there_with_its_subnormals(gpu, name):
    torch, array = pytest.importorskip("torch"), patterns(name)
    tensor = torch.from_numpy(array.view(f"i{array.itemsize}")).cuda().view(getattr(torch, name))
    for given, expected in [
        (tensor.T[::2], array.T[::2]),
        (tensor[0], array[0]),
        (gpu.upload(array)[::-1], array[::-1]),
    ]:
        wide = widened(*adopt(given))
        assert isinstance(wide, gpu.xp.ndarray)
        with np.errstate(invalid="ignore"):
            assert repr(wide.get().tolist()) == repr(expected.astype(float).tolist())
