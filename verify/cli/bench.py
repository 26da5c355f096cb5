"""`verify bench`."""

from pathlib import Path
from typing import Literal, NamedTuple

from verify import progress
from verify.cli.reply import STATUS, Reply, json_reply


class Request(NamedTuple):
    case: str
    backend: Literal["auto", "cpu", "cuda"]
    kernels: list[str]
    arrays: str | None
    probes: bool
    by_bound: bool
    runs: int
    model: str | None
    json: bool


@progress.shown()
def answer(request: Request) -> Reply:
    from verify.backends import open_backend
    from verify.bench import engine, table
    from verify.checking.case import find_kernel
    from verify.checking.checks import caller_of
    from verify.operations import cases

    case, backend = cases.load(request.case, request.model), open_backend(request.backend)
    named = [find_kernel(case.operation, name, Path()) for name in dict.fromkeys(request.kernels)]
    functions = [
        caller_of(case, k, request.arrays, backend) for k in named if not isinstance(k, str)
    ]
    offered = case.operation.kernels
    ours = [k for k in named if isinstance(k, str) and not offered[k].is_control]
    options = engine.Options(
        ours or None, functions, request.probes, request.by_bound, request.runs
    )
    report = engine.measure(case, backend, options)
    status = STATUS[report.verdict]
    return json_reply(report, status) if request.json else Reply(table.lines(report), status)
