"""`verify bench`."""

from pathlib import Path

from verify import progress
from verify.choices import BackendChoice
from verify.cli.reply import STATUS, Reply, json_reply


@progress.shown()
def answer(
    name: str,
    choice: BackendChoice,
    kernels: list[str],
    arrays: str | None,
    probes: bool,
    by_bound: bool,
    runs: int,
    model: str | None,
    json: bool,
) -> Reply:
    from verify.backends import open_backend
    from verify.bench import engine, table
    from verify.checking.case import find_kernel
    from verify.checking.checks import caller_of
    from verify.operations import cases

    case, backend = cases.load(name, model), open_backend(choice)
    named = [find_kernel(case.operation, kernel, Path()) for kernel in dict.fromkeys(kernels)]
    functions = [caller_of(case, k, arrays, backend) for k in named if not isinstance(k, str)]
    ours = [k for k in named if isinstance(k, str) and not case.operation.kernels[k].is_control]
    options = engine.Options(ours or None, functions, probes, by_bound, runs)
    report = engine.measure(case, backend, options)
    status = STATUS[report.verdict]
    return json_reply(report, status) if json else Reply(table.lines(report), status)
