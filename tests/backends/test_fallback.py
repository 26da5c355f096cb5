"""A GPU for which nothing can be compiled."""

import contextlib
from types import SimpleNamespace

import numpy as np
import pytest

import verify as api
from tests.support.devices import why_no_gpu

X = np.array([[1.0, 2, 3], [4, 5, 6]], np.float32)


@pytest.fixture(params=["missing", "too old"])
def _broken_nvrtc(request, monkeypatch):
    """On the real GPU, or with none on a stand-in whose only real part is its compiler."""
    cupy = pytest.importorskip("cupy")
    from verify.backends import cuda, nvrtc

    def missing():
        raise RuntimeError("CuPy failed to load libnvrtc.so")

    def module(source, macros, device):
        return nvrtc.cached_cubin(source, dict(macros), "999")

    if why_no_gpu():

        class Device(contextlib.nullcontext):
            id = 0

        def stand_in(self):
            self.device = "NVIDIA Stand-in"

        monkeypatch.setattr(cupy.cuda, "Device", Device)
        monkeypatch.setattr(cuda.Cuda, "__init__", stand_in)
        monkeypatch.setattr(cuda, "enter_context", lambda: None)
    if request.param == "missing":
        monkeypatch.setattr(nvrtc, "nvrtc", SimpleNamespace(getVersion=missing))
    monkeypatch.setattr(cuda, "_module", module)
    cuda.obstacle.cache_clear()
    yield
    cuda.obstacle.cache_clear()


@pytest.mark.usefixtures("_broken_nvrtc")
def test_auto_takes_the_cpu_and_says_why(verify, case):
    ran = verify("case", case())
    assert ran.status == 0 and "on the CPU, since NVRTC is missing or cannot compile" in ran.out
    asked = verify("case", case(), "--backend=cuda")
    assert asked.status == 4 and "NVRTC is missing or cannot compile" in asked.err
    assert "NVRTC" in verify("doctor", "--json").json["absent"]["cuda"]


@pytest.mark.gpu
@pytest.mark.usefixtures("_broken_nvrtc")
@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_a_result_on_that_gpu_is_judged_on_the_cpu(library):
    module = pytest.importorskip(library)
    y = module.asarray(X.cumsum(1), **({"device": "cuda"} if library == "torch" else {}))
    found = api.check(api.Scan(X), y)
    assert (found.verdict, found.backend) == ("pass", "cpu")
