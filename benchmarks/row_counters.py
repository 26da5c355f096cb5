"""Reads the counters of an operation along rows with Nsight Compute, and prints JSON.

Run as `python -m benchmarks.row_counters scan|softmax`, on a GPU. Each subject runs once, warm.
"""

import sys

from benchmarks.nsight import print_launches, profiled
from verify.backends import open_backend
from verify.backends.memory import Memory
from verify.operations import cases

# Cases, and the kernels that run on each. Of several configurations, the first is taken.
SUBJECTS = {
    "scan": (
        [f"scan-{shape}-f16" for shape in ("3x2048", "4x8192", "65x4096", "129x8192", "256x16384")],
        ["auto", "elementwise pass"],
    ),
    "softmax": (
        [f"rms-softmax-{rows}x131072" for rows in (1, 16, 32, 64)],
        ["cluster", "recompute", "elementwise pass"],
    ),
}
_STALL = "smsp__average_warps_issue_stalled_{}_per_issue_active.ratio".format
METRICS = {
    "nanoseconds": "gpu__time_duration.sum",
    "blocks": "launch__grid_size",
    "threads": "launch__block_size",
    "waves": "launch__waves_per_multiprocessor",
    "warp instructions": "smsp__inst_executed.sum",
    "cycles of the busiest multiprocessor": "sm__cycles_active.max",
    "cycles of the mean multiprocessor": "sm__cycles_active.avg",
    "issue slots used %": "smsp__issue_active.avg.pct_of_peak_sustained_active",
    "memory bytes": "dram__bytes.sum",
    "memory %": "gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed",
    "L2 %": "lts__throughput.avg.pct_of_peak_sustained_elapsed",
    "waits for loads, per issue": _STALL("long_scoreboard"),
    "waits for shuffles and shared memory, per issue": _STALL("short_scoreboard"),
    "waits at barriers, per issue": _STALL("barrier"),
}


def launch(operation: str) -> None:
    """Prints the subject of each launch."""
    (names, kernels), gpu = SUBJECTS[operation], open_backend("cuda")
    for name in names:
        candidates = list(cases.load(name).kernel_plan().candidates(gpu, False))
        for kernel in kernels:
            memory = Memory(gpu)
            run = next(e for e in candidates if e.kernel == kernel).build(memory)
            run()
            gpu.xp.cuda.runtime.profilerStart()
            run()
            gpu.xp.cuda.runtime.profilerStop()
            print(f"subject {name} {kernel}\n" * len(memory.launches), end="", flush=True)


def counters(operation: str) -> list[dict[str, object]]:
    launches, lines = profiled(["benchmarks.row_counters", operation, "-"], METRICS)
    subjects = [line.removeprefix("subject ") for line in lines if line.startswith("subject ")]
    return [{"subject": subject, **own} for subject, own in zip(subjects, launches, strict=True)]


if __name__ == "__main__":
    if sys.argv[2:]:
        launch(sys.argv[1])
    else:
        print_launches(counters(sys.argv[1]))
