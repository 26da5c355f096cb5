"""What a test needs to know of the CPU and the GPU."""

import functools

from verify.backends import open_cuda
from verify.errors import CannotRunError

OWN_ARRAYS = {"cpu": "numpy", "cuda": "cupy"}


@functools.cache
def why_no_gpu():
    try:
        open_cuda()
    except CannotRunError as error:
        return str(error)
    return None
