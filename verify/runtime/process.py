"""A child process that runs tasks, so that a kernel which hangs or dies still gets an answer.

A whole check runs there. Only a generated solution runs in a further process.
"""

import contextlib
import ctypes
import multiprocessing
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any, NamedTuple, TypeVar

from verify.checking.functions import modules, watch
from verify.checking.functions.running import exit_of
from verify.errors import (
    CannotRunError,
    InputError,
    KernelError,
    MissingLibraryError,
    VerifyError,
    explained,
)
from verify.io import mirror

R = TypeVar("R")

# A process that the child forked may keep the pipe open after the child dies, so we also poll.
_POLL_SECONDS = 0.2
_NOT_SENT = "; it ran on a cluster, so name any file outside its folder with --send"


class Done(NamedTuple):
    outcome: Any  # The task's result, or a VerifyError.


class Worker:
    """Starts its process on demand, and replaces it after a user's code or an error.

    `timeout` limits each call of a user's code, not the whole task.
    """

    def __init__(self, timeout: float, environment: Mapping[str, str] | None = None) -> None:
        self._timeout, self._environment = timeout, dict(environment or {})
        self._child: BaseProcess | None = None
        self._watchdog: subprocess.Popen[bytes] | None = None
        self._activity: str | None = None
        self._deadline, self._ran_user_code = 0.0, False

    def submit(self, task: Callable[[], object]) -> None:
        if self._child is None:
            context = multiprocessing.get_context("spawn")
            self.pipe, child_end = context.Pipe()
            self._child = context.Process(target=_serve, args=(child_end, self._environment))
            self._child.start()
            child_end.close()
            if os.name == "posix":
                self._watchdog = _start_watchdog(self._child)
        with contextlib.suppress(ConnectionError):  # `poll` says how the child ended.
            self.pipe.send(task)

    def poll(self) -> Done | None:
        """Return the task's outcome if it has ended, without waiting."""
        assert self._child is not None
        done = self._receive(self._child)
        if done and (self._ran_user_code or isinstance(done.outcome, VerifyError)):
            self.close()
        return done

    def call(self, task: Callable[[], R], is_wanted: Callable[[], bool] = lambda: True) -> R:
        self.submit(task)
        while not (done := self.poll()):
            if not is_wanted():
                raise VerifyError("the task was cancelled, since its command has ended")
            wait_for_any([self])
        if isinstance(done.outcome, VerifyError):
            raise done.outcome
        result: R = done.outcome
        return result

    def _receive(self, child: BaseProcess) -> Done | None:
        alive = child.is_alive()
        try:
            while self.pipe.poll():
                if isinstance(message := self.pipe.recv(), Done):
                    return message
                self._activity, self._ran_user_code = message, True
                self._deadline = time.monotonic() + self._timeout
        except (EOFError, OSError):
            alive = False
        if not alive:
            return Done(self._exit_error(child))
        if self._activity and time.monotonic() > self._deadline:
            fate = f"did not return within the timeout of {self._timeout:g} s"
            return Done(KernelError(self._activity, fate))
        return None

    def _exit_error(self, child: BaseProcess) -> VerifyError:
        child.join(5)
        fate = exit_of(child.exitcode or 0)
        if self._activity:
            return KernelError(self._activity, f"ended its process with {fate}")
        return VerifyError(f"the process that ran the kernel and the proof ended with {fate}")

    def close(self) -> None:
        """Ends the process, with whatever it started."""
        child, self._child, self._activity, self._ran_user_code = self._child, None, None, False
        if child is None or child.pid is None:
            return
        if os.name == "posix":
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(child.pid, signal.SIGKILL)
        child.kill()
        if watchdog := self._watchdog:  # Before the join, which frees the id that it would kill.
            watchdog.kill()
            watchdog.communicate()
            self._watchdog = None
        child.join()
        self.pipe.close()


def _start_watchdog(child: BaseProcess) -> subprocess.Popen[bytes]:
    """Start a shell that kills the child and its group when this process ends, however it ends.

    The shell waits for the end of a pipe that only this process holds. A thread in the child could
    not act while a kernel holds the GIL. Its own session shields it from signals to our group.
    """
    return subprocess.Popen(
        ["/bin/sh", "-c", f"read line; kill -s KILL -- {child.pid} -{child.pid}"],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )


def wait_for_any(workers: Iterable[Worker]) -> None:
    wait([worker.pipe for worker in workers], _POLL_SECONDS)


def supervised(task: Callable[[], R], timeout: float) -> R:
    try:
        with contextlib.closing(Worker(timeout)) as worker:
            return worker.call(task)
    finally:
        if sys.stderr.isatty():  # A progress bar that is killed leaves the cursor hidden.
            print("\r\x1b[2K\x1b[?25h", end="", file=sys.stderr, flush=True)


def picklable(error: Exception) -> VerifyError:
    """Rebuild an error, with its message and exit status, as one that a pipe can carry."""
    failure = explained(error)
    kinds = (InputError, MissingLibraryError, CannotRunError, VerifyError)
    is_absent = isinstance(error.__context__, FileNotFoundError | ModuleNotFoundError)
    hint = _NOT_SENT if is_absent and isinstance(error, KernelError) and mirror.is_entered() else ""
    return next(kind for kind in kinds if isinstance(failure, kind))(mirror.at_home(failure) + hint)


def _serve(pipe: Connection, environment: Mapping[str, str]) -> None:
    os.environ.update(environment)
    # Send what a kernel prints to stderr, to keep it out of the command's own output.
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    sys.stdout = sys.stderr
    if os.name == "posix":
        os.setsid()
    modules.import_from_source()
    watch.listeners.append(pipe.send)
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            outcome = attempt(pipe.recv())
            sys.stderr.flush()
            if os.name == "posix":
                ctypes.CDLL(None).fflush(None)  # Flush what a kernel wrote with printf.
            pipe.send(Done(outcome))


def attempt(task: Callable[[], object]) -> object:
    try:
        return task()
    except KeyboardInterrupt:
        return VerifyError("the kernel raised KeyboardInterrupt")
    except Exception as error:
        return picklable(error)
