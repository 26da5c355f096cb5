"""case -> plan -> run the kernel -> enclose every element -> audit rows -> judge -> certificate."""

import hashlib
import importlib.metadata
import itertools
import platform
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, cast

from verify import __version__, limits
from verify.arrays import Floats, Indices
from verify.backends import Choice, open_backend
from verify.backends.base import Backend
from verify.backends.memory import GuardedMemory
from verify.cases import Case
from verify.certificate import Certificate, Output, Provenance, Verdict
from verify.errors import InputError, unknown, within
from verify.judge.outputs import judge
from verify.progress import working
from verify.protocol import Label, Plan
from verify.readers.npy import read_output
from verify.text import counted

_LIBRARIES = ("numpy", "scipy", "numba", "python-flint", "mpmath")


class Results(NamedTuple):
    """What is to be judged."""

    kernel: str | None
    outputs: list[Floats]  # In the order of the problem's labels.
    faults: list[str]  # Each fails the case, whatever the values.


def backend_for(case: Case, kernel: str | None, choice: Choice) -> Backend:
    """The backend that runs the kernel, if there is one, and the enclosure."""
    if kernel is not None:
        if kernel not in case.operation.KERNELS:
            raise unknown("kernel", kernel, case.operation.KERNELS)
        offered = case.operation.KERNELS[kernel].backends
        if choice != "auto" and choice not in offered:
            raise InputError(f"the kernel {kernel!r} runs only with --backend {offered[0]}")
        if len(offered) == 1:
            choice = cast(Choice, offered[0])
    return open_backend(choice)


def run_kernel(plan: Plan, kernel: str, backend: Backend) -> Results:
    """Run it once, in guarded memory."""
    memory = GuardedMemory(backend)
    with working(f"Running {kernel}"):
        outputs = [backend.download(output) for output in plan.prepare(kernel, memory)()]
    return Results(kernel, outputs, [f"the kernel {breach}" for breach in memory.breaches()])


def require_each_output(case: Case, paths: Sequence[Path], option: str) -> None:
    labels = case.problem.labels()
    if len(paths) != len(labels):
        order = "" if len(labels) == 1 else " (for each theta, the value and then the derivative)"
        raise InputError(
            f"{option}: {counted(len(paths), 'file')} for {counted(len(labels), 'output')}{order}"
        )


def read_results(case: Case, paths: Sequence[Path]) -> Results:
    require_each_output(case, paths, "output")
    shape, outputs, faults = case.problem.input.shape, [], []
    for path in paths:
        with within(path):
            output = read_output(path)
        if output.shape in (shape, shape[:1] if shape[1] == 1 else shape):
            outputs.append(output.reshape(shape))
        else:
            faults.append(f"{path} has the shape {output.shape}, not {case.problem.shape}")
    return Results(None, [] if faults else outputs, faults)


def certify(
    case: Case,
    plan: Plan,
    backend: Backend,
    results: Results,
    rows: Indices | None = None,
    budget: int = limits.AUDIT_BUDGET,
) -> Certificate[Any]:
    """`budget` is in millions of Arb multiply-adds. The outputs share it evenly."""
    labels, records = case.problem.labels(), list[Output]()
    truths, pending = plan.truths(backend), zip(labels, results.outputs, strict=False)
    while len(records) < len(results.outputs):
        truth = next(truths)
        own, outputs = zip(*itertools.islice(pending, len(truth.references)), strict=True)
        share = budget * 10**6 * len(own) // len(labels)
        records += judge(case.problem, truth, own, outputs, rows, share)
        del truth  # Its arrays would otherwise live while the next are made.
    verdict, reason = _overall(results.faults, records)
    return Certificate(
        case=case.name,
        operation=case.operation_name,
        backend=backend.name,
        kernel=results.kernel,
        verdict=verdict,
        reason=reason,
        plan=plan.record,
        outputs=records,
        assumptions=plan.assumptions(),
        theorems=plan.theorems(),
        inputs=case.problem.hashes(),
        provenance=_provenance(case, results.kernel, backend),
    )


def _overall(faults: list[str], records: list[Output]) -> tuple[Verdict, str]:
    if faults:
        return "fail", "; ".join(faults)
    order = ("fail", "undecided", "pass")
    first = min(records, key=lambda record: order.index(record.verdict))
    if first.verdict == "pass" or len(records) == 1:
        return first.verdict, first.reason
    return first.verdict, f"{Label(first.name, first.theta)}: {first.reason}"


def versions(backend: Backend) -> dict[str, str]:
    found = {"verify": __version__, "python": platform.python_version()}
    return (
        found | {name: importlib.metadata.version(name) for name in _LIBRARIES} | backend.versions()
    )


def _provenance(case: Case, kernel: str | None, backend: Backend) -> Provenance:
    source_hash = None
    if kernel is not None:
        sources = case.operation.KERNELS[kernel].sources(backend)
        source_hash = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    return Provenance(backend.device, list(backend.flags), source_hash, versions(backend))
