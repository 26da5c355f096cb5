"""The ways in which a command ends without a verdict."""

import difflib
import errno
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

# Failures to read or write that lie with the machine, and not with the path that was given.
_MACHINE_FAULTS = {
    errno.ENOSPC,
    errno.EDQUOT,
    errno.EFBIG,
    errno.EIO,
    errno.ENOMEM,
    errno.EMFILE,
    errno.ENFILE,
}


class VerifyError(Exception):
    """A failure whose message is written for the user."""

    exit_code = 4


class InputError(VerifyError, ValueError):
    """Bad input or usage. The message names the file, the place and the cause."""

    exit_code = 2


class CannotRunError(VerifyError):
    """The machine cannot do what was asked: no GPU, no disk space, or no IEEE 754 arithmetic."""


class MissingLibraryError(CannotRunError):
    """A reference's library is not installed, or cannot use the device."""


class DamagedError(VerifyError):
    """A packet is not what its manifest says."""

    exit_code = 1

    def __init__(self, finding: str) -> None:
        super().__init__(f"the packet is damaged: {finding}")


class WrongWhenTimedError(VerifyError):
    """A kernel passed its check, and then failed in its benchmark."""

    exit_code = 1


class KernelError(VerifyError):
    """A user's kernel or reference raised, hung or died."""

    def __init__(self, activity: str, fate: str) -> None:
        super().__init__(f"{activity} {fate}")


class DefectError(VerifyError):
    """Two of the verifier's own proofs contradict each other."""

    def __init__(self, finding: str) -> None:
        super().__init__(f"a defect in the verifier, so there is no verdict: {finding}")


def first_status(statuses: Iterable[int]) -> int:
    """The exit status over several cases."""
    return min(statuses, key=(2, 1, 4, 3, 0).index, default=0)


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a name that is not among the known ones, with the nearest of them."""
    names = list(known)
    nearest = [n for n in names if n.lower() == name.lower()] or difflib.get_close_matches(
        name.lower(), names, n=1
    )
    listed = ", ".join(names[:30]) + (f" and {len(names) - 30:,} more" if names[30:] else "")
    hint = f"did you mean {nearest[0]!r}?" if nearest else f"choose from {listed or 'none'}"
    return InputError(f"unknown {kind} {name!r}; {hint}")


def file_error(place: object, error: OSError) -> VerifyError:
    """The error for a file that could not be read or written."""
    kind = CannotRunError if error.errno in _MACHINE_FAULTS else InputError
    return kind(f"{place}: {error.strerror or error}")


@contextmanager
def within(place: object) -> Iterator[None]:
    """Put a file or a key before the message of bad input, or of a failure to reach a file."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
    except OSError as error:
        raise file_error(place, error) from None


def explained(error: Exception) -> VerifyError:
    """Whatever stops a command, as one message and an exit status."""
    if isinstance(error, VerifyError):
        return error
    if isinstance(error, MemoryError):
        return VerifyError(f"out of memory: {error}")
    if isinstance(error, OSError):
        return VerifyError(str(error))
    traceback.print_exception(error)
    return VerifyError(f"the verifier stopped on {error!r}, so there is no verdict")
