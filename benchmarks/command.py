"""Times the whole warm `verify case` on the CPU against SciPy's baseline, and its growth with rows.

Run as `python benchmarks/command.py`, on Linux. Rounds are interleaved, so that drift hits all.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from verify.backends import open_backend
from verify.operations import cases, catalogue

ROUNDS = 3
CASE = "ring-1m-q4"


def command(case: str) -> tuple[float, float]:
    """Seconds, and the peak of resident memory in GB."""
    start = time.perf_counter()
    arguments = [sys.executable, "-m", "verify", "case", case, "--backend", "cpu"]
    with subprocess.Popen(arguments, stdout=subprocess.DEVNULL) as child:
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"{case} did not pass")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9


def proof_parts() -> dict[str, float]:
    """The seconds of each part, on its second call."""
    seconds = {}
    for name, part in cases.load(CASE).kernel_plan().timed_proofs(open_backend("cpu")).items():
        part()
        start = time.perf_counter()
        part()
        seconds[name] = time.perf_counter() - start
    return seconds


def main() -> None:
    samples: dict[str, list[float]] = {}
    with tempfile.TemporaryDirectory() as folder:
        large = Path(folder) / "ring-10m-q4.toml"
        large.write_text(catalogue.locate(CASE).read_text().replace("1_000_000", "10_000_000"))
        command(CASE)
        for _ in range(ROUNDS):
            # In a process of its own: a child's peak of memory starts from its parent's.
            found = json.loads(subprocess.check_output([sys.executable, __file__, "parts"]))
            for name, case in (("100k", "ring-100k-q4"), ("1m", CASE), ("10m", str(large))):
                found[f"{name} seconds"], found[f"{name} GB"] = command(case)
            for name, value in found.items():
                samples.setdefault(name, []).append(value)
    median = {name: statistics.median(values) for name, values in samples.items()}
    pairs = [("enclosure", "baseline"), ("1m seconds", "baseline")]
    for unit in ("seconds", "GB"):
        pairs += [(f"1m {unit}", f"100k {unit}"), (f"10m {unit}", f"1m {unit}")]
    ratios = {f"{top} / {bottom}": median[top] / median[bottom] for top, bottom in pairs}
    report = {"device": open_backend("cpu").device, "medians": median, "ratios": ratios}
    print(json.dumps(report | {"samples": samples}, indent=2))


if __name__ == "__main__":
    if sys.argv[1:] == ["parts"]:
        print(json.dumps(proof_parts()))
    else:
        main()
