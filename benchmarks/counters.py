"""Reads the hardware counters of the filter's launches with Nsight Compute, and prints JSON.

Run as `python -m benchmarks.counters`, on a GPU. Each subject runs once, warm, in its own process.
"""

import sys

from benchmarks.nsight import print_launches, profiled
from verify.backends import open_backend
from verify.backends.memory import Memory
from verify.operations import cases

SUBJECTS = [
    ("ring-10k-q4", "fma"),
    ("ring-1m-q4", "fma"),
    ("ring-1m-q4", "correctly-rounded"),
    ("ring-1m-q4", "enclosure"),
    ("ring-1m-q4-d", "enclosure"),
    ("ring-100k-q16", "enclosure"),
    ("heat-grid-1m", "enclosure"),
    ("random-1m-q4", "fma"),
    ("rmat-1m-q4", "fma"),
    ("heat-grid-1m", "fma"),
]
_SHARE = ".avg.pct_of_peak_sustained_elapsed"
METRICS = {
    "nanoseconds": "gpu__time_duration.sum",
    "memory bytes": "dram__bytes.sum",
    "memory %": f"gpu__dram_throughput{_SHARE}",
    "L2 %": f"lts__throughput{_SHARE}",
    "L2 hits %": "lts__t_sector_hit_rate.pct",
    "L1 and shared %": f"l1tex__throughput{_SHARE}",
    "FP64 %": f"sm__pipe_fp64_cycles_active{_SHARE}",
}
_MOST_LAUNCHES = 5


def launch(case: str, kernel: str) -> None:
    plan, gpu = cases.load(case).kernel_plan(), open_backend("cuda")
    is_proof = kernel == "enclosure"
    run = plan.timed_proofs(gpu)[kernel] if is_proof else plan.prepare(kernel, Memory(gpu))
    run()
    gpu.xp.cuda.runtime.profilerStart()
    run()
    gpu.synchronize()


def counters(subject: tuple[str, str]) -> list[dict[str, object]]:
    arguments = ["benchmarks.counters", *subject]
    return profiled(arguments, METRICS, f"--launch-count={_MOST_LAUNCHES}")[0]


if __name__ == "__main__":
    if sys.argv[1:]:
        launch(*sys.argv[1:])
    else:
        print_launches({" ".join(subject): counters(subject) for subject in SUBJECTS})
