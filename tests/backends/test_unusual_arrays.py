"""Arrays whose memory is not simply their values, and those that have no values to give."""

import os
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest

import verify

X = np.array([[1.0, 2, 3], [4, 5, 6]], np.float32)
Y = X.cumsum(1)


@pytest.fixture
def tensor(torch, backend):
    """Makes one of a subclass, with the negative bit if that is asked for."""

    class Mine(torch.Tensor):
        pass

    def make(values, negated=False):
        plain = torch.tensor(-values if negated else values, device=backend.name)
        return (torch._neg_view(plain) if negated else plain).as_subclass(Mine)

    return make


def test_a_subclass_with_the_negative_bit_is_judged_by_its_values(tensor):
    assert tensor(Y, negated=True).is_neg()
    assert verify.check(verify.Scan(X), tensor(Y, negated=True)).verdict == "pass"
    assert verify.check(verify.Scan(X), tensor(-Y, negated=True)).verdict == "fail"
    assert verify.check(verify.Scan(tensor(X, negated=True)), Y).verdict == "pass"
    assert verify.check(verify.Scan(X), tensor(Y).requires_grad_()).verdict == "pass"


def test_a_subclass_as_the_input_asks_for_tensors(torch, tensor):
    found = verify.check(verify.Scan(tensor(X)), lambda x: torch.cumsum(x, 1), probes=False)
    assert (found.verdict, found.function.arrays) == ("pass", "torch")


def test_out_is_written_or_refused(torch, tensor, backend):
    apply = verify.prepare(verify.Scan(X), backend=backend.name)
    assert apply(tensor(X, negated=True), out=tensor(0 * X)).tolist() == Y.tolist()

    class Copying:
        def __array__(self, dtype=None, copy=None):
            return 0 * X

    negated = tensor(0 * X, negated=True)
    for out in (negated, negated.as_subclass(torch.Tensor), Copying()):
        with pytest.raises(verify.InputError, match="out must be writable in place"):
            apply(tensor(X), out=out)


def test_a_tensor_of_zeros_with_no_memory_is_zeros(torch):
    found = verify.check(verify.Scan(X), torch._efficientzerotensor(X.shape))
    assert (found.verdict, found.outputs[0].max_abs[0]) == ("fail", 15)


def test_a_subclass_that_wraps_its_values_is_refused(torch):
    from torch.testing._internal.two_tensor import TwoTensor

    with pytest.raises(verify.InputError, match="a TwoTensor hides its values"):
        verify.check(verify.Scan(X), TwoTensor(torch.tensor(Y), torch.tensor(Y)))


def unreadable(kind, array):
    if kind == "numpy fp8":
        return array.astype(ml_dtypes.float8_e5m2)
    if kind == "jax fp8":
        return pytest.importorskip("jax.numpy").asarray(array, ml_dtypes.float8_e4m3fn)
    torch = pytest.importorskip("torch")
    return torch.tensor(array).to("meta" if kind == "meta" else torch.float8_e4m3fn)


@pytest.mark.parametrize("kind", ["numpy fp8", "jax fp8", "torch fp8", "meta"])
def test_fp8_and_meta_tensors_are_refused_in_every_place(kind):
    x, a, c = (unreadable(kind, array) for array in (X, X[:, :2], X[0, :2]))
    apply, eye = verify.prepare(verify.Scan(X), backend="cpu"), np.eye(2)
    for call in (
        lambda: verify.Softmax(x),
        lambda: verify.Filter(a, X, [1]),
        lambda: verify.Filter(eye, X, c),
        lambda: verify.Filter(eye, X, [c[0], c[1]]),
        lambda: verify.Filter(eye, X, [1], direction=eye, theta=c),
        lambda: verify.Filter(eye, X, [1], basis="chebyshev", interval=c),
        lambda: verify.check(verify.Scan(X), x),
        lambda: apply(x),
    ):
        with pytest.raises(verify.InputError, match="meta" if kind == "meta" else "float8"):
            call()
    returned = verify.check(verify.Scan(X), lambda _: x, backend="cpu")
    assert returned.verdict == "fail" and "wrong type" in returned.reason


def test_a_number_on_the_meta_device_is_refused(torch):
    with pytest.raises(verify.InputError, match="t: expected a number"):
        verify.Filter(np.eye(2), X, function="exp", t=torch.ones((), device="meta"))


SHARDED = """
import jax, numpy as np, verify
from jax.sharding import Mesh, NamedSharding, PartitionSpec

x, mesh = np.arange(8, dtype="f4").reshape(2, 4), Mesh(jax.devices("cpu"), ["rows"])
for parts in (PartitionSpec("rows"), PartitionSpec()):
    spread = lambda array: jax.device_put(array, NamedSharding(mesh, parts))
    problem = verify.Scan(spread(x))
    assert len(spread(x).devices()) == 2
    for y in (spread(x.cumsum(1)), lambda x: spread(x.cumsum(1)), spread(x)):
        print(verify.check(problem, y, backend="cpu", probes=False).verdict)
"""


@pytest.mark.long
def test_a_sharded_jax_array_is_gathered():
    pytest.importorskip("jax")
    flags = {"XLA_FLAGS": "--xla_force_host_platform_device_count=2"}
    ran = subprocess.run(
        [sys.executable, "-c", SHARDED], env=os.environ | flags, capture_output=True, text=True
    )
    assert ran.stdout.split() == ["pass", "pass", "fail"] * 2, ran.stderr
