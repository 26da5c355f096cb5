"""The executor of a Dask cluster. See docs/cluster.md.

It places each task itself, since Dask knows neither which workers share a GPU nor their versions.
"""

import contextlib
import itertools
import logging
import time
import warnings
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import distributed

from verify.errors import CannotRunError, InputError, VerifyError
from verify.runtime import Task, remote
from verify.runtime.bundle import Bundle, files_under
from verify.runtime.process import picklable

R = TypeVar("R")

_CONNECT_SECONDS = 10
_NO_WORKER_SECONDS = 60  # How long the cluster may be without a usable worker.
_REPLY_SECONDS = 60  # How long the scheduler may take to answer, or to hand over a result.
_POLL_SECONDS = 0.1
_MOST_TRIES = 3  # For a task whose workers die.


class _Slot(NamedTuple):
    """A place for one task at a time: a worker's GPU, or all of its cores."""

    worker: str
    gpu: remote.Gpu | None

    @property
    def device(self) -> str:
        return self.gpu.identity if self.gpu else self.worker


class Cluster(NamedTuple):
    address: str
    use_gpus: bool
    timeout: float
    send: Sequence[Path]

    def run(self, tasks: Sequence[Task[R]]) -> Iterator[tuple[int, R | VerifyError]]:
        extra = [file for path in self.send for file in (path, *files_under(path))]
        with _connected(self.address) as client:
            slots, waiting = _Slots(client, self.use_gpus), deque(range(len(tasks)))
            busy, tries = dict[_Slot, tuple[int, Any]](), Counter[int]()
            while waiting or busy:
                present = slots.present()
                for slot, (index, future) in list(busy.items()):
                    if returned := slot in present and _result(future):
                        yield busy.pop(slot)[0], returned.unpack()
                    elif slot not in present or future.status in ("error", "cancelled"):
                        del busy[slot]
                        if error := _failure(future, slot.worker, tries[index]):
                            yield index, error
                        else:
                            waiting.appendleft(index)
                for slot in present:
                    if waiting and slot.device not in {taken.device for taken in busy}:
                        tries[index := waiting.popleft()] += 1
                        try:
                            task = tasks[index].for_cluster()
                            bundle = Bundle(task, itertools.chain(extra, task.files()))
                        except InputError as error:
                            yield index, error
                            continue
                        given = (bundle, slot.gpu, self.timeout)
                        busy[slot] = index, _submit(client, slot.worker, remote.run, *given)
                time.sleep(_POLL_SECONDS)


@contextlib.contextmanager
def _connected(address: str) -> Iterator[Any]:
    if not address.strip():  # Dask would start a cluster of its own.
        raise InputError("--scheduler needs an address, like tcp://127.0.0.1:8786")
    for name in ("distributed", "distributed.client"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="distributed")
        try:
            client = distributed.Client(
                address, timeout=_CONNECT_SECONDS, set_as_default=False, direct_to_workers=False
            )
        except (ValueError, TypeError) as error:
            raise InputError(f"--scheduler {address}: {error}") from None
        except OSError:
            raise CannotRunError(f"no Dask scheduler answers at {address}") from None
        try:
            with client:
                yield client
        except (OSError, distributed.client.ClosedClientError):
            raise CannotRunError(f"the scheduler at {address} no longer answers") from None


def _submit(client: Any, worker: str, *call: object) -> Any:
    return client.submit(*call, workers=[worker], pure=False)


def _result(future: Any) -> Any:
    """The result, or None if it is not ready or was lost with its worker."""
    with contextlib.suppress(TimeoutError):
        return future.result(_REPLY_SECONDS) if future.status == "finished" else None
    return None


def _failure(future: Any, worker: str, tries: int) -> VerifyError | None:
    """The error to report for a task with no result, or None if it should be tried again."""
    raised = future.exception() if future.status == "error" else None
    future.cancel()
    if raised and not isinstance(raised, distributed.KilledWorker):
        return VerifyError(f"on the worker {worker}: {picklable(raised)}")
    return VerifyError(f"{tries} workers died while they ran it") if tries >= _MOST_TRIES else None


class _Slots:
    """Tracks workers as they come and go, and checks each one's versions before it gets a task."""

    def __init__(self, client: Any, use_gpus: bool) -> None:
        self._client, self._use_gpus = client, use_gpus
        self._known: dict[str, list[remote.Gpu]] = {}
        self._asked: dict[str, list[Any]] = {}
        self._on_gpus: bool | None = None  # Settled by the first workers, for the whole run.
        self._last_seen = time.monotonic()

    def present(self) -> list[_Slot]:
        workers = self._client.sync(self._client.scheduler.ncores, callback_timeout=_REPLY_SECONDS)
        self._known = {worker: gpus for worker, gpus in self._known.items() if worker in workers}
        self._asked = {w: self._asked.get(w) or self._ask(w) for w in workers.keys() - self._known}
        for worker, answers in list(self._asked.items()):
            if all(answer.done() for answer in answers):
                self._admit(worker, self._asked.pop(worker))
        if self._on_gpus is None and self._known and not self._asked:
            self._on_gpus = any(self._known.values())
        usable = sorted(self._known.items()) if self._on_gpus is not None else []
        slots = [_Slot(w, gpu) for w, gpus in usable for gpu in (gpus if self._on_gpus else [None])]
        if slots or self._asked:
            self._last_seen = time.monotonic()
        elif time.monotonic() - self._last_seen > _NO_WORKER_SECONDS:
            kind = " with a GPU" if self._on_gpus else ""
            raise CannotRunError(f"the cluster has had no worker{kind} for {_NO_WORKER_SECONDS} s")
        return slots

    def _ask(self, worker: str) -> list[Any]:
        questions = [remote.versions, remote.gpus] if self._use_gpus else [remote.versions]
        return [_submit(self._client, worker, question) for question in questions]

    def _admit(self, worker: str, answers: list[Any]) -> None:
        errors = [answer.exception() for answer in answers if answer.status == "error"]
        if errors and not isinstance(errors[0], distributed.KilledWorker):
            raise CannotRunError(f"the worker {worker} cannot run this verify: {errors[0]}")
        found, ours = list(map(_result, answers)), remote.versions()
        if None in found:  # An answer was lost. If the worker is still there, it is asked again.
            return
        if differences := [
            f"{k} {found[0].get(k)}, not {v}" for k, v in ours.items() if found[0].get(k) != v
        ]:
            raise CannotRunError(
                f"the worker {worker} has {'; '.join(differences)}; install the same there"
            )
        self._known[worker] = found[1] if self._use_gpus else []
