"""`verify case`."""

from pathlib import Path
from typing import Literal, NamedTuple

from verify import progress
from verify.cli.reply import STATUS, Reply, json_reply
from verify.errors import InputError, within
from verify.io.toml import read_table
from verify.operations import catalogue


class Request(NamedTuple):
    """The options, as one value that can be sent to the process that runs a user's code."""

    case: str
    backend: Literal["auto", "cpu", "cuda"]
    kernel: str | None
    arrays: str | None
    output: list[Path]
    save: list[Path]
    rows: str | None
    model: str | None
    budget: int
    probes: bool
    json: bool

    def runs_users_code(self) -> bool:
        if self.output:
            return False
        path = catalogue.locate(self.case)
        with within(self.case):
            kernel = read_table(path).get("kernel") if self.kernel is None else self.kernel
        return ":" in str(kernel)


@progress.shown()
def answer(request: Request) -> Reply:
    from verify.checking import checks, summary
    from verify.checking.case import find_kernel
    from verify.cli import saving
    from verify.io.rows import parse_rows
    from verify.operations import cases

    if request.output and request.kernel is not None:
        raise InputError("give --kernel or --output, not both")
    case = cases.load(request.case, request.model)
    rows = None if request.rows is None else parse_rows(request.rows, case.problem.rows)
    options = checks.Options(request.backend, request.arrays, request.probes, rows, request.budget)
    if request.kernel is None and (request.output or case.outputs):
        if request.save or request.arrays:
            raise InputError(
                "--save and --arrays are for a kernel, but saved outputs are being judged"
            )
        saved, folder = (request.output, Path()) if request.output else (case.outputs, case.folder)
        certificate = checks.check_outputs(case, saved, folder, options).certificate
    else:
        kernel = case.default_kernel
        if request.kernel is not None:
            kernel = find_kernel(case.operation, request.kernel, Path())
        if request.save:
            saving.check(case, request.save)
        certificate, results, *_ = checks.check_kernel(case, kernel, options)
        if request.save and results.outputs:
            saving.save(case, request.save, results.outputs)
    status = STATUS[certificate.verdict]
    if request.json:
        return json_reply(certificate, status)
    return Reply(summary.lines(case, certificate), status)
