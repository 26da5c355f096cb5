"""Runs a benchmark's launches under Nsight Compute."""

import csv
import json
import subprocess
import sys
from collections.abc import Mapping, Sequence

from verify.backends import open_backend

_OPTIONS = ["--csv", "--page=raw", "--print-units=base", "--profile-from-start=off"]
_OPTIONS += ["--clock-control=none", "--cache-control=none"]


def profiled(
    arguments: Sequence[str], metrics: Mapping[str, str], *options: str
) -> tuple[list[dict[str, object]], list[str]]:
    """The counters of each launch of `python -m ARGUMENTS`, and every line that was printed."""
    command = ["ncu", *_OPTIONS, *options, f"--metrics={','.join(metrics.values())}"]
    command += [sys.executable, "-m", *arguments]
    lines = subprocess.check_output(command, text=True).splitlines()
    _units, *rows = csv.DictReader(line for line in lines if line.startswith('"'))
    launches: list[dict[str, object]] = [
        {"function": row["Kernel Name"]}
        | {name: float(row[metric].replace(",", "")) for name, metric in metrics.items()}
        for row in rows
    ]
    return launches, lines


def print_launches(launches: object) -> None:
    print(json.dumps({"device": open_backend("cuda").device, "launches": launches}, indent=1))
