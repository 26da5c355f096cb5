"""A kernel that hangs with the GIL held, and what it started, end with the command."""

import contextlib
import os
import select
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from tests.support.files import ROOT
from verify.runtime.process import Worker

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs process groups")

# Both processes hold the named pipe open, so its reader meets the end only when both are dead.
HANG = (
    "import ctypes, os, subprocess; alive = os.open('alive', os.O_WRONLY); "
    "subprocess.Popen(['sleep', '300'], stdout=alive); "
    "libc = ctypes.PyDLL(None); sleep = libc.sleep; "
    "libc.write(alive, b'%10d' % os.getpgrp(), 10); sleep(300)"
)


def next_bytes(pipe, seconds):
    return os.read(pipe, 100) if select.select([pipe], [], [], seconds)[0] else None


def assert_all_end(arguments, send, number):
    os.mkfifo("alive")
    with contextlib.ExitStack() as stack:
        pipe = os.open("alive", os.O_RDONLY | os.O_NONBLOCK)
        stack.callback(os.close, pipe)
        environment = os.environ | {"PYTHONPATH": str(ROOT)}
        with Path("alive").open("wb"):  # Or the pipe could be at its end before it has begun.
            command = subprocess.Popen(
                [sys.executable, *arguments], env=environment, start_new_session=True
            )
            stack.callback(command.wait)
            stack.callback(command.kill)
            group = int(next_bytes(pipe, 300))
        send(command.pid, number)
        if next_bytes(pipe, 20) != b"":
            os.killpg(group, signal.SIGKILL)
            pytest.fail("the kernel outlived the command")


@pytest.mark.parametrize(
    ("send", "name"), [("kill", "SIGTERM"), ("kill", "SIGKILL"), ("killpg", "SIGKILL")]
)
def test_a_worker_ends_with_its_parent(send, name):
    script = (
        "import functools; from verify.runtime.process import supervised; "
        f"supervised(functools.partial(exec, {HANG!r}), 600)"
    )
    assert_all_end(["-c", script], getattr(os, send), getattr(signal, name))


@pytest.mark.long
@pytest.mark.parametrize(
    "arguments",
    [
        "case case.toml",
        "bench case.toml",
        "certify case.toml --out other",
        "gate packet",
    ],
)
def test_each_command_takes_its_kernel_with_it(verify, case, mine, arguments):
    file = case()
    if arguments.startswith("gate"):
        assert verify("certify", file, "--backend=cpu", "--out=packet").status == 0
    options = ["--backend=cpu", f"--kernel={mine(HANG)}"]
    assert_all_end(["-m", "verify", *arguments.split(), *options], os.kill, signal.SIGKILL)


def test_a_worker_outlives_the_thread_that_started_it():
    """Dask's workers start ours from threads."""
    found = []
    with contextlib.closing(Worker(60)) as worker:
        thread = threading.Thread(target=lambda: found.append(worker.call(os.getpid)))
        thread.start()
        thread.join()
        assert found == [worker.call(os.getpid)]
