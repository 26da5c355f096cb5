"""Whatever stops a command becomes one message and an exit status."""

import traceback

from verify.errors import VerifyError


def explained(error: Exception) -> VerifyError:
    if isinstance(error, VerifyError):
        return error
    if isinstance(error, MemoryError):
        return VerifyError(f"out of memory: {error}")
    if isinstance(error, OSError):
        return VerifyError(str(error))
    traceback.print_exception(error)
    return VerifyError(f"the verifier stopped on {error!r}, so there is no verdict")
