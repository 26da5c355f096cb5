"""Verdicts with and without probes on tests/support/twins.py, and what probes cost a large case.

python -m benchmarks.probes
"""

import contextlib
import importlib
import itertools
import tempfile
import time
from collections import Counter
from typing import Any

import torch

import verify
from verify.checking.certificate import worst_verdict

twins = importlib.import_module("tests.support.twins")
SETTINGS = (
    (torch.bfloat16, "normal", False),
    (torch.bfloat16, "uniform", False),
    (torch.bfloat16, "constant", False),
    (torch.float16, "heavy", False),
    (torch.float32, "normal", True),
)


def score() -> None:
    counts = Counter[tuple[str, str, str]]()
    for (dtype, data, backward), (name, family) in itertools.product(
        SETTINGS, twins.FAMILIES.items()
    ):
        reference, args, right, wrong = family(twins.drawing(dtype, data, seed=1))
        problem = verify.Reference(reference, args, backward=backward)
        for kind, kernels in (("right", right), ("faulty", wrong)):
            for label, kernel in kernels.items():
                if "gradient" in label and not backward:
                    continue
                found = verify.check(problem, kernel, budget=1)
                alone = worst_verdict([output.verdict for output in found.outputs] or ["fail"])
                counts[kind, alone, found.verdict] += 1
                if found.verdict not in (["pass"] if kind == "right" else ["fail", "suspect"]):
                    print(
                        f"{name}, {label} ({kind}, {dtype}, {data}): {alone}, then {found.verdict}"
                    )
    for (kind, first, then), count in sorted(counts.items()):
        print(f"{count:4} {kind}: {first} from the result, and {then} with probes")


def price() -> None:
    draw = twins.drawing(torch.bfloat16)
    cases: dict[str, tuple[Any, Any, list[tuple[int, ...]]]] = {
        "RMS norm": (twins.rms_norm, twins.blocked_rms_norm, [(4, 256, 4096), (4096,)]),
        "product": (torch.mm, twins.split_product, [(1024, 2048), (2048, 1536)]),
        "attention": (twins.attention, twins.tiled_attention, [(2, 8, 512, 64)] * 3),
    }
    for name, (reference, kernel, shapes) in cases.items():
        problem, seconds = verify.Reference(reference, [draw(*shape) for shape in shapes]), []
        for probes in (False, True):
            start = time.process_time()
            verify.assert_accurate(problem, kernel, probes=probes, budget=1)
            seconds.append(time.process_time() - start)
        print(f"{name}: {seconds[0]:.1f} s of the CPU without probes, and {seconds[1]:.1f} s with")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        score()
        price()
