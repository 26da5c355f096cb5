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
from verify.runtime.parcels import Parcel, files_under
from verify.runtime.process import portable

R = TypeVar("R")

_CONNECTING = 10  # Seconds, as are the next four.
_WITHOUT_WORKERS = 60
_FETCHING = 60
_SILENCE = 60
_PATIENCE = 0.1
_MOST_TRIES = 3  # Of a task whose workers die.


class _Seat(NamedTuple):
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
            seats, waiting = _Seats(client, self.use_gpus), deque(range(len(tasks)))
            busy, tries = dict[_Seat, tuple[int, Any]](), Counter[int]()
            while waiting or busy:
                present = seats.present()
                for seat, (index, future) in list(busy.items()):
                    if returned := seat in present and _result(future):
                        yield busy.pop(seat)[0], returned.unpack()
                    elif seat not in present or future.status in ("error", "cancelled"):
                        del busy[seat]
                        if error := _failure(future, seat.worker, tries[index]):
                            yield index, error
                        else:
                            waiting.appendleft(index)
                for seat in present:
                    if waiting and seat.device not in {taken.device for taken in busy}:
                        tries[index := waiting.popleft()] += 1
                        try:
                            task = tasks[index].for_elsewhere()
                            parcel = Parcel.of(task, itertools.chain(extra, task.files()))
                        except InputError as error:
                            yield index, error
                            continue
                        given = (parcel, seat.gpu, self.timeout)
                        busy[seat] = index, _submit(client, seat.worker, remote.run, *given)
                time.sleep(_PATIENCE)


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
                address, timeout=_CONNECTING, set_as_default=False, direct_to_workers=False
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
    """None if it is not there yet, or was lost with its worker."""
    with contextlib.suppress(TimeoutError):
        return future.result(_FETCHING) if future.status == "finished" else None
    return None


def _failure(future: Any, worker: str, tries: int) -> VerifyError | None:
    """None if the task is worth another try."""
    raised = future.exception() if future.status == "error" else None
    future.cancel()
    if raised and not isinstance(raised, distributed.KilledWorker):
        return VerifyError(f"on the worker {worker}: {portable(raised)}")
    return VerifyError(f"{tries} workers died while they ran it") if tries >= _MOST_TRIES else None


class _Seats:
    """Where a task can run. Workers may come and go, and each is examined before its first."""

    def __init__(self, client: Any, use_gpus: bool) -> None:
        self._client, self._use_gpus = client, use_gpus
        self._known: dict[str, list[remote.Gpu]] = {}
        self._asked: dict[str, list[Any]] = {}
        self._on_gpus: bool | None = None  # Settled by the first workers, for the whole run.
        self._last_seen = time.monotonic()

    def present(self) -> list[_Seat]:
        workers = self._client.sync(self._client.scheduler.ncores, callback_timeout=_SILENCE)
        self._known = {worker: gpus for worker, gpus in self._known.items() if worker in workers}
        self._asked = {w: self._asked.get(w) or self._ask(w) for w in workers.keys() - self._known}
        for worker, answers in list(self._asked.items()):
            if all(answer.done() for answer in answers):
                self._admit(worker, self._asked.pop(worker))
        if self._on_gpus is None and self._known and not self._asked:
            self._on_gpus = any(self._known.values())
        seats = [
            _Seat(worker, gpu)
            for worker, gpus in sorted(self._known.items()) * (self._on_gpus is not None)
            for gpu in (gpus if self._on_gpus else [None])
        ]
        if seats or self._asked:
            self._last_seen = time.monotonic()
        elif time.monotonic() - self._last_seen > _WITHOUT_WORKERS:
            kind = " with a GPU" * bool(self._on_gpus)
            raise CannotRunError(f"the cluster has had no worker{kind} for {_WITHOUT_WORKERS} s")
        return seats

    def _ask(self, worker: str) -> list[Any]:
        questions = [remote.versions, *[remote.gpus] * self._use_gpus]
        return [_submit(self._client, worker, question) for question in questions]

    def _admit(self, worker: str, answers: list[Any]) -> None:
        errors = [answer.exception() for answer in answers if answer.status == "error"]
        if errors and not isinstance(errors[0], distributed.KilledWorker):
            raise CannotRunError(f"the worker {worker} cannot run this verify: {errors[0]}")
        found, ours = list(map(_result, answers)), remote.versions()
        if None in found:  # If it is still there, it is asked again.
            return
        if unlike := [
            f"{k} {found[0].get(k)}, not {v}" for k, v in ours.items() if found[0].get(k) != v
        ]:
            raise CannotRunError(
                f"the worker {worker} has {'; '.join(unlike)}; install the same there"
            )
        self._known[worker] = found[1] if self._use_gpus else []
