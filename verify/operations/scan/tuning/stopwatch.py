"""The cases of the LuisaCompute study, and its way of timing a kernel on one."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

from verify.backends.base import Gpu
from verify.backends.memory import Memory
from verify.bench.launches import repeated
from verify.bench.validator import Validator
from verify.checking.case import Case
from verify.checking.results import Results, as_stored
from verify.errors import WrongWhenTimedError
from verify.progress import silenced

CALLS, SAMPLES = 100, 7
CALIBRATION = ((1, 2048), (17, 4096), (128, 2048), (4, 8192), (128, 8192), (128, 16384))
HELD_OUT = ((3, 2048), (65, 4096), (129, 8192), (256, 16384))

Call = Callable[[], list[Any]]


def case_ids(shapes: tuple[tuple[int, int], ...]) -> list[str]:
    return [f"scan-{rows}x{width}-{kind}" for rows, width in shapes for kind in ("f16", "bf16")]


class Graph(NamedTuple):
    replay: Call
    preparation: float  # Seconds, with any compilation and search.


class Stopwatch:
    def __init__(self, case: Case, gpu: Gpu) -> None:
        self._case, self._gpu, self._validator = case, gpu, Validator(case, gpu)

    def graph(self, build: Callable[[Memory], Call], library: str = "cupy") -> Graph:
        from verify.backends.graphs import replayed

        start, call = time.perf_counter(), build(Memory(self._gpu))
        call()
        self._gpu.synchronize()
        spent = time.perf_counter() - start
        return Graph(replayed(repeated(call, CALLS), library), spent)

    def samples(self, graph: Graph) -> list[float]:
        """Microseconds for each call. A replay runs ahead of each, to hide the host's delay."""
        found = []
        with silenced():
            for _ in range(SAMPLES):
                self._gpu.synchronize()
                graph.replay()
                found.append(round(self._gpu.interval(graph.replay) / (1000 * CALLS), 4))
        return found

    def verdict(self, graph: Graph) -> str:
        outputs = graph.replay()
        self._gpu.synchronize()
        return self._validator.rule(Results(as_stored(self._case.problem, outputs), [])).verdict

    def require_pass(self, name: str, graph: Graph) -> None:
        if (verdict := self.verdict(graph)) != "pass":
            raise WrongWhenTimedError(
                f"{self._case.name}: as {name} is timed, its verdict is {verdict}"
            )
