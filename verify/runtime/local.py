"""The executor of one machine: processes for each GPU, or for the CPU, each with threads."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from typing import NamedTuple, TypeVar

from verify.errors import VerifyError
from verify.runtime.process import Worker, wait_for_any

R = TypeVar("R")

VISIBLE = "CUDA_VISIBLE_DEVICES"


class Local(NamedTuple):
    use_gpus: bool
    timeout: float
    jobs: int = 1  # The number of processes for each device.

    def run(self, tasks: Sequence[Callable[[], R]]) -> Iterator[tuple[int, R | VerifyError]]:
        with ExitStack() as stack:

            def new_worker(environment: dict[str, str]) -> Worker:
                return stack.enter_context(closing(Worker(self.timeout, environment)))

            first = new_worker({})
            gpus = first.call(visible_gpus) if self.use_gpus and len(tasks) > 1 else []
            if len(gpus) > 1:
                first.close()
                idle = [new_worker({VISIBLE: gpu}) for gpu in gpus[::-1] * self.jobs]
            else:
                idle = [*(new_worker({}) for _ in range(1, self.jobs)), first]
            waiting, busy = list(enumerate(tasks))[::-1], dict[Worker, int]()
            while waiting or busy:
                while waiting and idle:
                    index, task = waiting.pop()
                    busy[worker := idle.pop()] = index
                    worker.submit(task)
                wait_for_any(busy)
                for worker in list(busy):
                    if done := worker.poll():
                        idle.append(worker)
                        yield busy.pop(worker), done.outcome


def visible_gpus() -> list[str]:
    """Name each GPU as CUDA_VISIBLE_DEVICES would."""
    from verify.backends import count_gpus

    count = count_gpus()
    names = os.environ[VISIBLE].split(",") if VISIBLE in os.environ else map(str, range(count))
    return [name.strip() for name in names][:count]
