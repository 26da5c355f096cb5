import ctypes
import ctypes.util
import platform

import pytest

from verify.backends import open_backend
from verify.backends.selftest import failures
from verify.errors import CannotRunError


def test_this_machine_passes(backend):
    assert failures(backend) == []


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the constants are those of x86-64")
@pytest.mark.parametrize("mode", [0x400, 0x800, 0xC00])
def test_no_proof_is_made_under_directed_rounding(mode):
    libm = ctypes.CDLL(ctypes.util.find_library("m"))
    libm.fesetround(mode)
    try:
        with pytest.raises(CannotRunError, match="rounding"):
            open_backend("cpu")
    finally:
        libm.fesetround(0)
