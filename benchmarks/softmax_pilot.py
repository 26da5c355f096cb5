"""Times every softmax variant with every tile on the published shapes, and freezes the fastest.

Run as `python benchmarks/softmax_pilot.py`, on a GPU. It rewrites the package's tiles.json, and
prints the medians. A tile is scored by two times together: that of 32 launches, direct or of a
graph, whichever is less; and that of 100 in one graph, which the host cannot hide.
"""

import functools
import json
import statistics
from collections.abc import Iterator

from verify.backends import open_backend
from verify.backends.base import Backend
from verify.backends.memory import Memory
from verify.bench import launches
from verify.bench.clock import Clock, Work
from verify.bench.validator import Validator
from verify.checking.protocol.kernels import Candidate
from verify.checking.results import Results, as_stored
from verify.operations import cases
from verify.operations.rowwise.routing import resident_input
from verify.operations.softmax.kernels.dispatch import Dispatcher
from verify.operations.softmax.operation import OPERATION
from verify.operations.softmax.plan.tiles import FROZEN, MOST_BLOCKS, Tile
from verify.operations.softmax.plan.variants import VARIANTS
from verify.operations.softmax.problem import Softmax

ROWS, WIDTH, SAMPLES = (1, 16, 32, 64), 131072, 7
TILES = [Tile(128, 2), Tile(128, 4), Tile(128, 8)]
TILES += [Tile(threads, packs) for threads in (256, 512, 1024) for packs in (2, 4, 8)]

Medians = dict[str, float]


def tiles_of(name: str) -> list[Tile]:
    is_few = name == "cluster" or VARIANTS[name].redoes
    return [tile for tile in TILES if not is_few or tile.count(WIDTH) <= MOST_BLOCKS]


def piloted(rows: int, gpu: Backend) -> Iterator[tuple[str, Tile, Medians]]:
    case = cases.load(f"rms-softmax-{rows}x{WIDTH}")
    problem, clock, validator = case.problem, Clock(gpu), Validator(case, gpu)
    assert isinstance(problem, Softmax)
    x = resident_input(problem, Memory(gpu))
    for name in dict.fromkeys(variant.pilot for variant in VARIANTS.values()):
        for tile in tiles_of(name):
            call = functools.partial(Dispatcher(problem, name, Memory(gpu), tile), x, None)
            ruled = validator.rule(Results(as_stored(problem, call()), []))
            assert ruled.verdict == "pass", (name, tile, ruled.reason)
            medians, candidate = {}, Candidate(name, str(tile), lambda _, run=call: run)  # type: ignore[misc]
            for launch in ("direct", "graph"):
                run, batches = launches.on_gpu(call, candidate, launch, OPERATION.batches)
                for batch in batches:
                    samples = clock.block(Work(run, [], batches=batches), batch, SAMPLES)
                    medians[f"{batch}, {launch}"] = statistics.median(samples) / 1000
            yield name, tile, medians


def score(medians: Medians) -> float:
    launched = min(medians["32 launches, direct"], medians["32 launches, graph"])
    return launched + medians["100 a graph, direct"]


if __name__ == "__main__":
    gpu, times = open_backend("cuda"), dict[str, dict[int, list[tuple[Tile, Medians]]]]()
    for rows in ROWS:
        for name, tile, medians in piloted(rows, gpu):
            times.setdefault(name, {}).setdefault(rows * WIDTH, []).append((tile, medians))
    lines = [
        f'  "{name}": '
        + json.dumps({n: min(own, key=lambda t: score(t[1]))[0] for n, own in sizes.items()})
        for name, sizes in times.items()
    ]
    FROZEN.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    print(json.dumps({"device": gpu.device, "microseconds": times}))
