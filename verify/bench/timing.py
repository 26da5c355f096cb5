"""Times kernels and parts of the proof on resident data, from the call to host completion."""

import random
import statistics
import time
from collections.abc import Callable, Mapping

from msgspec import Struct

from verify import pipeline
from verify.backends.base import Backend
from verify.backends.memory import Memory
from verify.cases import Case
from verify.certificate import Verdict, gravest
from verify.progress import silenced, track
from verify.results import run_kernel

_BLOCKS = 5
_MOST_SAMPLES = 31  # In a block. Slow work gets fewer, but always one.
_BLOCK_SECONDS = 0.25


class Timing(Struct, frozen=True):
    """In seconds."""

    p10: float
    median: float
    p90: float
    samples: list[float]


class Report(Struct, frozen=True):
    case: str
    backend: str
    device: str
    plan: str
    verdict: Verdict  # The worst of the kernels'.
    verdicts: dict[str, Verdict]
    control: str | None  # The fastest library control that passed.
    kernels: dict[str, Timing]
    proofs: dict[str, Timing]
    versions: dict[str, str]


def measure(case: Case, backend: Backend) -> Report:
    plan, offered = case.plan(), case.operation.KERNELS
    verdicts: dict[str, Verdict] = {}
    for name, kernel in offered.items():
        if backend.name in kernel.backends:
            results = run_kernel(case.problem, plan, name, backend)
            verdicts[name] = pipeline.certify(case, backend, results).verdict
    accepted = [name for name, verdict in verdicts.items() if verdict == "pass"]
    kernels = race({name: plan.prepare(name, Memory(backend)) for name in accepted}, backend)
    controls = [name for name in accepted if offered[name].is_control]
    return Report(
        case=case.name,
        backend=backend.name,
        device=backend.device,
        plan=plan.headline(),
        verdict=gravest(verdicts.values()),
        verdicts=verdicts,
        control=min(controls, key=lambda name: kernels[name].median, default=None),
        kernels=kernels,
        proofs=race(plan.timed_proofs(backend), backend),
        versions=pipeline.versions(backend),
    )


def race(entrants: Mapping[str, Callable[[], object]], backend: Backend) -> dict[str, Timing]:
    """Time each in blocks, shuffled so that drift favours none. A first call only warms up."""

    def once(name: str) -> float:
        with silenced():
            backend.synchronize()
            start = time.perf_counter()
            entrants[name]()
            backend.synchronize()
            return time.perf_counter() - start

    samples: dict[str, list[float]] = {name: [] for name in entrants}
    for name in entrants:
        once(name)
    order, shuffler = list(entrants), random.Random(0)
    for _ in track(range(_BLOCKS), "Timing"):
        shuffler.shuffle(order)
        for name in order:
            block = [once(name)]
            while len(block) < _MOST_SAMPLES and sum(block) < _BLOCK_SECONDS:
                block.append(once(name))
            samples[name] += block
    return {name: _summarised(times) for name, times in samples.items()}


def _summarised(samples: list[float]) -> Timing:
    deciles = statistics.quantiles(samples, n=10, method="inclusive")
    return Timing(deciles[0], deciles[4], deciles[8], samples)
