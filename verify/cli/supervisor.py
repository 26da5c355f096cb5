"""Runs a check in a child process, so that a kernel which hangs or dies still gets an answer.

The whole check runs there, so results need not leave the kernel's process to be judged.
"""

import contextlib
import ctypes
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import TypeVar

from verify.cli.failures import explained
from verify.cli.reply import Reply
from verify.errors import InputError, KernelError, VerifyError
from verify.foreign import watch

T = TypeVar("T")

_PATIENCE = 0.2  # Seconds between looks at the child: a process that it forked may hold the pipe.


def supervised(work: Callable[[T], Reply], request: T, timeout: float) -> Reply:
    """`timeout` is for each stretch of the user's code."""
    context = multiprocessing.get_context("spawn")
    inbox, outbox = context.Pipe(duplex=False)
    child = context.Process(target=_serve, args=(work, request, outbox))
    child.start()
    outbox.close()
    try:
        return _await(child, inbox, timeout)
    finally:
        _stop(child)
        inbox.close()
        if sys.stderr.isatty():  # A progress bar that is killed leaves the cursor hidden.
            print("\r\x1b[2K\x1b[?25h", end="", file=sys.stderr, flush=True)


def _await(child: BaseProcess, inbox: Connection, timeout: float) -> Reply:
    activity, deadline = None, 0.0
    while True:
        alive = child.is_alive()
        if inbox.poll(_PATIENCE):
            try:
                message = inbox.recv()
            except EOFError:
                break
            if isinstance(message, Reply):
                return message
            if isinstance(message, VerifyError):
                raise message
            activity, deadline = message, time.monotonic() + timeout
        elif not alive:
            break
        elif activity and time.monotonic() > deadline:
            raise KernelError(activity, f"did not return within the timeout of {timeout:g} s")
    child.join(5)
    code = child.exitcode or 0
    fate = f"exit status {code}" if code >= 0 else f"signal {-code} ({signal.strsignal(-code)})"
    if activity:
        raise KernelError(activity, f"ended its process with {fate}")
    raise VerifyError(f"the process that ran the kernel and the proof ended with {fate}")


def _stop(child: BaseProcess) -> None:
    """With whatever it started."""
    if os.name == "posix" and child.pid:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGKILL)
    child.kill()
    child.join()


def _serve(work: Callable[[T], Reply], request: T, outbox: Connection) -> None:
    os.dup2(
        sys.stderr.fileno(), sys.stdout.fileno()
    )  # What a kernel prints is no part of the reply.
    sys.stdout = sys.stderr
    if os.name == "posix":
        os.setsid()
        threading.Thread(target=_die_with_parent, daemon=True).start()
    watch.listeners.append(outbox.send)
    answer: Reply | VerifyError
    try:
        answer = work(request)
    except (Exception, KeyboardInterrupt) as error:
        failure = (
            explained(error)
            if isinstance(error, Exception)
            else VerifyError("the kernel raised KeyboardInterrupt")
        )
        answer = (InputError if isinstance(failure, InputError) else VerifyError)(str(failure))
    sys.stderr.flush()
    if os.name == "posix":
        ctypes.CDLL(None).fflush(None)  # The buffers of a kernel's printf.
    outbox.send(answer)


def _die_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os.killpg(0, signal.SIGKILL)
