"""Every CUDA source compiles, with no GPU."""

import itertools
import sys

import pytest

from verify.backends.base import definitions
from verify.errors import CannotRunError
from verify.operations.filter.layout import THREADS, lanes_for
from verify.resources import data_folder

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="NVRTC is installed on Linux only")

SWITCHES = {
    "selftest.cu": (),
    "widen.cu": (),
    "filter/enclose.cu": ("scalar", "inexact"),
    "filter/horner.cu": ("scalar", "derivative", "compensate_value", "compensate_derivative"),
}


@pytest.fixture
def compile_cubin():
    from verify.backends import nvrtc

    return nvrtc.compile_cubin


def test_no_source_is_left_out():
    folder = data_folder("kernels")
    assert {path.relative_to(folder).as_posix() for path in folder.rglob("*.cu")} == set(SWITCHES)


@pytest.mark.parametrize("source", SWITCHES)
@pytest.mark.parametrize(("channels", "architecture"), [(1, "75"), (6, "80"), (64, "90")])
def test_compiles_with_every_switch(compile_cubin, source, channels, architecture):
    shape = {
        "channels": channels,
        "lanes": lanes_for(channels),
        "precision": {1: 8, 6: 11, 64: 24}[channels],
    }
    for values in itertools.product([0, 1], repeat=len(SWITCHES[source])):
        macros = definitions(THREADS, shape | dict(zip(SWITCHES[source], values, strict=True)))
        assert compile_cubin(source, macros, architecture).startswith(b"\x7fELF")


def test_a_compiler_error_is_reported(compile_cubin):
    with pytest.raises(CannotRunError, match="CHANNELS"):
        compile_cubin("filter/horner.cu", {}, "90")
