"""A child process that runs tasks, so that a kernel which hangs or dies still gets an answer.

A whole check runs there, so results need not leave the kernel's process to be judged.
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
from verify.errors import CannotRunError, InputError, KernelError, VerifyError, explained
from verify.io import mirror

R = TypeVar("R")

_PATIENCE = 0.2  # Seconds between looks at the child: a process that it forked may hold the pipe.
_NOT_SENT = "; it ran on a worker, which gets further files by --send"


class Done(NamedTuple):
    outcome: Any  # The task's result, or a VerifyError.


class Worker:
    """Starts its process when it is needed, and anew after a user's code or an error.

    `timeout` is for each stretch of a user's code.
    """

    def __init__(self, timeout: float, environment: Mapping[str, str] | None = None) -> None:
        self._timeout, self._environment = timeout, dict(environment or {})
        self._child: BaseProcess | None = None
        self._watcher: subprocess.Popen[bytes] | None = None
        self._activity: str | None = None
        self._deadline, self._spent = 0.0, False

    def submit(self, task: Callable[[], object]) -> None:
        if self._child is None:
            context = multiprocessing.get_context("spawn")
            self.pipe, far_end = context.Pipe()
            self._child = context.Process(target=_serve, args=(far_end, self._environment))
            self._child.start()
            far_end.close()
            if os.name == "posix":
                self._watcher = _watch(self._child)
        with contextlib.suppress(ConnectionError):  # `poll` says how the child ended.
            self.pipe.send(task)

    def poll(self) -> Done | None:
        """Never waits for the task."""
        assert self._child is not None
        done = self._news(self._child)
        if done and (self._spent or isinstance(done.outcome, VerifyError)):
            self.close()
        return done

    def call(self, task: Callable[[], R], is_wanted: Callable[[], bool] = lambda: True) -> R:
        self.submit(task)
        while not (done := self.poll()):
            if not is_wanted():
                raise VerifyError("the command has ended")
            await_news([self])
        if isinstance(done.outcome, VerifyError):
            raise done.outcome
        result: R = done.outcome
        return result

    def _news(self, child: BaseProcess) -> Done | None:
        alive = child.is_alive()
        try:
            while self.pipe.poll():
                if isinstance(message := self.pipe.recv(), Done):
                    return message
                self._activity, self._spent = message, True
                self._deadline = time.monotonic() + self._timeout
        except (EOFError, OSError):
            alive = False
        if not alive:
            return Done(self._death(child))
        if self._activity and time.monotonic() > self._deadline:
            fate = f"did not return within the timeout of {self._timeout:g} s"
            return Done(KernelError(self._activity, fate))
        return None

    def _death(self, child: BaseProcess) -> VerifyError:
        child.join(5)
        code = child.exitcode or 0
        fate = f"exit status {code}" if code >= 0 else f"signal {-code} ({signal.strsignal(-code)})"
        if self._activity:
            return KernelError(self._activity, f"ended its process with {fate}")
        return VerifyError(f"the process that ran the kernel and the proof ended with {fate}")

    def close(self) -> None:
        """Ends the process, with whatever it started."""
        child, self._child, self._activity, self._spent = self._child, None, None, False
        if child is None or child.pid is None:
            return
        if os.name == "posix":
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(child.pid, signal.SIGKILL)
        child.kill()
        if watcher := self._watcher:  # Before the join, which frees the id that it would kill.
            watcher.kill()
            watcher.communicate()
            self._watcher = None
        child.join()
        self.pipe.close()


def _watch(child: BaseProcess) -> subprocess.Popen[bytes]:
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


def await_news(workers: Iterable[Worker]) -> None:
    wait([worker.pipe for worker in workers], _PATIENCE)


def supervised(task: Callable[[], R], timeout: float) -> R:
    try:
        with contextlib.closing(Worker(timeout)) as worker:
            return worker.call(task)
    finally:
        if sys.stderr.isatty():  # A progress bar that is killed leaves the cursor hidden.
            print("\r\x1b[2K\x1b[?25h", end="", file=sys.stderr, flush=True)


def portable(error: Exception) -> VerifyError:
    """With its message and exit status, in a form that can be pickled."""
    failure = explained(error)
    kinds = (InputError, CannotRunError, VerifyError)
    is_absent = isinstance(error.__context__, FileNotFoundError | ModuleNotFoundError)
    hint = _NOT_SENT * (is_absent and isinstance(error, KernelError) and mirror.is_entered())
    return next(kind for kind in kinds if isinstance(failure, kind))(mirror.at_home(failure) + hint)


def _serve(pipe: Connection, environment: Mapping[str, str]) -> None:
    os.environ.update(environment)
    # What a kernel prints is no part of the reply.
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
                ctypes.CDLL(None).fflush(None)  # The buffers of a kernel's printf.
            pipe.send(Done(outcome))


def attempt(task: Callable[[], object]) -> object:
    try:
        return task()
    except KeyboardInterrupt:
        return VerifyError("the kernel raised KeyboardInterrupt")
    except Exception as error:
        return portable(error)
