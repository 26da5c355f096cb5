"""The scoreboard: right kernels and planted faults, judged by `verify` and by two rules of thumb.

    python -m benchmarks.verdicts ACTIVATIONS.npy [--device cuda] [--jobs 8] > rows.jsonl

Each row goes to the standard output, and the totals to the standard error. A file of activations
that does not exist is made first, which needs `transformers`. A GPU needs `liger-kernel`.
"""

import argparse
import functools
import hashlib
import itertools
import json
import multiprocessing
import re
import sys
import time
import warnings
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

import verify
from benchmarks.scoreboard import (
    elementwise,
    late_layers,
    late_losses,
    late_rows,
    layers,
    means,
    more_products,
    more_rows,
    products,
    rows,
)
from benchmarks.scoreboard.data import KINDS, Draw, save_activations
from benchmarks.scoreboard.family import Family, Kernel, LateFamily
from verify.checking.certificate import worst_verdict
from verify.text import columns

FAMILIES = {
    type(own).__name__: own
    for part in (
        *(products, rows, elementwise, layers, means, more_products, more_rows),
        *(late_rows, late_losses, late_layers),
    )
    for own in part.FAMILIES
}
TYPES = ("float32", "float16", "bfloat16")
JUDGES = ("result", "function", "assert_close", "twice")


class Entry(NamedTuple):
    family: str
    kernel: str  # Or the fault.
    is_fault: bool
    dtype: str
    data: str


def kernels_of(family: Family, device: str) -> dict[str, Kernel]:
    return family.kernels() | (family.gpu_kernels() if device == "cuda" else {})


def entries(device: str) -> Iterator[Entry]:
    """A right kernel meets every kind of data in each type. Faults take the kinds in turn."""
    turn = 0
    for name, family in FAMILIES.items():
        for dtype in TYPES:
            for kernel in kernels_of(family, device):
                yield from (Entry(name, kernel, False, dtype, data) for data in KINDS)
            for fault in family.faults:
                yield Entry(name, fault, True, dtype, KINDS[(turn := turn + 1) % len(KINDS)])


def results(kernel: Kernel, args: Sequence[Tensor], cotangents: Sequence[Tensor]) -> list[Tensor]:
    """The output, and then the gradients that `verify.Reference` judges."""
    any_asks = any(x.requires_grad for x in args)
    wants = [x.requires_grad if any_asks else x.is_floating_point() for x in args]
    copies = [
        x.detach().clone().requires_grad_(own and bool(cotangents))
        for x, own in zip(args, wants, strict=True)
    ]
    y, leaves = kernel(*copies), [x for x in copies if x.requires_grad]
    seeds = [own.to(y.dtype, copy=True) for own in cotangents]
    return [own.detach() for own in (y, *(torch.autograd.grad(y, leaves, seeds) if leaves else ()))]


def _bits(tensors: Sequence[Tensor]) -> str:
    return hashlib.sha256(b"".join(x.double().cpu().numpy().tobytes() for x in tensors)).hexdigest()


def _is_close(found: Sequence[Tensor], own: Sequence[Tensor]) -> bool:
    try:
        torch.testing.assert_close(list(found), list(own))
    except AssertionError:
        return False
    return True


def score(device: str, activations: Path, entry: Entry, **options: Any) -> dict[str, Any]:
    """The options are those of `verify.check`."""
    torch.backends.cudnn.allow_tf32 = False  # Or a float32 convolution would have to declare it.
    warnings.simplefilter("ignore", UserWarning)  # As a fused kernel refuses a probe.
    family, row = FAMILIES[entry.family], dict[str, Any](entry._asdict())
    seed = zlib.crc32(repr((entry.family, entry.dtype, entry.data)).encode())
    args = family.arguments(
        Draw(entry.data, getattr(torch, entry.dtype), device, seed, activations)
    )
    problem = verify.Reference(family.reference, args, backward=family.backward)
    run = functools.partial(results, args=args, cotangents=problem.cotangents)
    if entry.is_fault:
        kernel = family.with_fault(entry.kernel)
    else:
        kernel = kernels_of(family, device)[entry.kernel]
    found, own = run(kernel), run(family.reference)
    row |= {"is_late": isinstance(family, LateFamily), "bits": _bits(found)}
    for pattern, how in family.at_fault:
        if re.fullmatch(pattern, f"{device}/{entry.kernel}/{entry.dtype}"):
            row["at_fault"] = how
    if row["bits"] == _bits(run(family.with_fault("")) if entry.is_fault else own):
        return row | {"left_out": True}

    wide = [x.double() if x.is_floating_point() else x for x in args]
    truths = run(family.reference, args=wide)
    is_within_twice = all(
        (y - truth).abs().max() <= 2 * (theirs - truth).abs().max()
        for y, theirs, truth in zip(found, own, truths, strict=True)
    )
    start, options = time.perf_counter(), {"budget": 1, "audit": False} | options
    alone = verify.check(problem, found, **options)
    is_settled = alone.verdict == "fail" or (entry.is_fault and alone.verdict == "suspect")
    whole = alone if is_settled else verify.check(problem, kernel, **options)
    ratios = [y.error_over_expected.most for y in alone.outputs if y.error_over_expected]
    return row | {
        "result": alone.verdict,
        "function": worst_verdict([alone.verdict, whole.verdict]),
        "assert_close": "pass" if _is_close(found, own) else "fail",
        "twice": "pass" if is_within_twice else "fail",
        "error_over_expected": round(min(max(ratios, default=0), 1e9), 3),
        "reason": (alone if whole.verdict == "pass" else whole).reason,
        "seconds": round(time.perf_counter() - start, 1),
    }


def by_kernel(chosen: Iterable[Entry]) -> list[list[Entry]]:
    """So that one process compiles a kernel once, for all its kinds of data."""
    return [list(group) for _, group in itertools.groupby(chosen, lambda own: own[:-1])]


def _scores(each: Callable[[Entry], dict[str, Any]], group: list[Entry]) -> list[dict[str, Any]]:
    torch.compiler.reset()  # Or it would reach its limit on recompiling, and run the function.
    return list(map(each, group))


def totals(scored: Sequence[dict[str, Any]]) -> list[str]:
    """A fault is caught if it fails or is suspect. Two kernels with the same bits count once."""
    kept = {
        (row["bits"], row["is_fault"] and row["kernel"]): row for row in scored if "result" in row
    }
    table, apart = [["", "of", *JUDGES]], Counter[str]()
    for row in kept.values():
        if row.get("at_fault"):
            apart[f"{row['family']}: {row['kernel']} {row['at_fault']}: {row['function']}"] += 1
    for part in ("all", "late"):
        chosen = [row for row in kept.values() if part == "all" or row["is_late"]]
        for label, is_fault, verdicts in (
            ("right, pass", False, ("pass",)),
            ("right, fail", False, ("fail",)),
            ("faults caught", True, ("fail", "suspect")),
        ):
            if own := [
                row for row in chosen if row["is_fault"] is is_fault and not row.get("at_fault")
            ]:
                counts = [sum(row[judge] in verdicts for row in own) for judge in JUDGES]
                cells = [f"{count} ({count / len(own):.1%})" for count in counts]
                table.append([f"{part}: {label}", str(len(own)), *cells])
    return [
        *columns(table),
        *(f"{count} listed apart. {what}" for what, count in apart.items()),
        f"{len(scored) - len(kept)} left out, for the same bits as another run",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("activations", type=Path)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cuda")
    parser.add_argument("--backend", default="auto", help="where the proofs are made")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--only", default="", help="a pattern for family/kernel/type/data")
    parser.add_argument("--audit", action="store_true", help="with the full evidence")
    options = parser.parse_args()
    if not options.activations.exists():
        save_activations(options.activations)
    chosen = [
        own
        for own in entries(options.device)
        if re.search(options.only, "/".join((own.family, own.kernel, own.dtype, own.data)))
    ]
    keys = {"audit": options.audit, "backend": options.backend}
    scored, each = [], functools.partial(score, options.device, options.activations, **keys)
    with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("spawn")) as pool:
        futures = {pool.submit(_scores, each, group): group[0] for group in by_kernel(chosen)}
        for future in as_completed(futures):
            if error := future.exception():
                print(f"{futures[future][:-1]} raised {error!r}", file=sys.stderr)
            else:
                scored += future.result()
                print(*map(json.dumps, future.result()), sep="\n", flush=True)
    print(*totals(scored), sep="\n", file=sys.stderr)
    sys.exit(len(scored) < len(chosen))


if __name__ == "__main__":
    main()
