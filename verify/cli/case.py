"""`verify case`."""

from pathlib import Path

from verify import progress
from verify.choices import BackendChoice
from verify.cli.reply import STATUS, Reply, json_reply
from verify.errors import InputError
from verify.operations import catalogue


def runs_users_code(name: str, changes: list[str], kernel: str | None, output: list[Path]) -> bool:
    table = catalogue.table(name, changes)
    is_function = ":" in str(table.get("kernel") if kernel is None else kernel)
    return table.get("operation") == "reference" or (is_function and not output)


@progress.shown()
def answer(
    name: str,
    changes: list[str],
    backend: BackendChoice,
    kernel: str | None,
    arrays: str | None,
    output: list[Path],
    save: list[Path],
    rows: str | None,
    model: str | None,
    budget: int,
    probes: bool,
    json: bool,
) -> Reply:
    from verify.checking import checks, summary
    from verify.checking.case import find_kernel
    from verify.checking.checked import Options
    from verify.cli import saving
    from verify.io.rows import parse_rows
    from verify.operations import cases

    if output and kernel is not None:
        raise InputError("give --kernel or --output, not both")
    case = cases.load(name, model, changes=changes)
    audited = None if rows is None else parse_rows(rows, case.problem.rows)
    options = Options(backend, arrays, probes, audited, budget)
    if kernel is None and (output or case.outputs):
        if save or arrays:
            raise InputError(
                "--save and --arrays are for a kernel, but saved outputs are being judged"
            )
        saved, folder = (output, Path()) if output else (case.outputs, case.folder)
        certificate = checks.check_outputs(case, saved, folder, options).certificate
    else:
        run = case.default_kernel if kernel is None else find_kernel(case.operation, kernel, Path())
        if save:
            saving.check(case, save)
        certificate, results, *_ = checks.check_kernel(case, run, options)
        if save and results.outputs:
            saving.save(case, save, results.outputs)
    status = STATUS[certificate.verdict]
    if json:
        return json_reply(certificate, status)
    return Reply(summary.lines(case, certificate), status)
