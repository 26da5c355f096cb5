"""Times the whole warm `verify case` that judges a large saved output, on the CPU.

Run as `python benchmarks/saved.py`.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time

from verify.backends import open_backend

ROUNDS = 3
CASES = ("scan-256x16384-f16", "scan-256x16384-bf16", "rms-softmax-64x131072")


def seconds(case: str, option: str) -> float:
    start, command = time.perf_counter(), [sys.executable, "-m", "verify", "case", case]
    subprocess.run([*command, option, "--backend=cpu"], stdout=subprocess.DEVNULL, check=True)
    return round(time.perf_counter() - start, 3)


if __name__ == "__main__":
    samples = {}
    with tempfile.TemporaryDirectory() as folder:
        for case in CASES:
            seconds(case, f"--save={folder}/y.npy")
            samples[case] = [seconds(case, f"--output={folder}/y.npy") for _ in range(ROUNDS)]
    medians = {case: statistics.median(own) for case, own in samples.items()}
    report = {"device": open_backend("cpu").device, "medians": medians, "samples": samples}
    print(json.dumps(report, indent=2))
