"""The commands and their options. Each imports its work, so that help and `list` answer at once."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from verify import __version__, catalogue, limits
from verify.cli.reply import STATUS, Reply, as_json
from verify.errors import InputError
from verify.text import columns

app = typer.Typer(add_completion=False, rich_markup_mode=None)

Case = Annotated[str, typer.Argument(metavar="CASE", help="A bundled id, or a case file.")]
Backend = Annotated[
    Literal["auto", "cpu", "cuda"], typer.Option(help="auto takes a GPU if there is one.")
]
Json = Annotated[bool, typer.Option("--json", help="Print only JSON.")]


@app.callback(invoke_without_command=True)
def _root(
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> Reply:
    """Prove how far each element of a kernel's output is from the truth.

    Exit status: 0 pass, 1 fail, 2 bad input, 3 undecided, 4 could not run.
    """
    return Reply([f"verify {__version__}"])


@app.command("list")
def _list(json: Json = False) -> Reply:
    """List the bundled cases."""
    cases = catalogue.descriptions()
    return Reply(as_json({"cases": cases}) if json else columns(list(cases.items())))


@app.command("plan")
def _plan(case: Case, json: Json = False) -> Reply:
    """Show what is decided before dispatch. No kernel runs."""
    from verify import cases, progress
    from verify.backends import open_backend

    with progress.shown():
        loaded = cases.load(case)
        open_backend("cpu")
        plan = loaded.plan()
    if json:
        return Reply(as_json({"plan": plan.record}))
    return Reply([f"{case}: {loaded.problem.describe()}", plan.headline(), "", *plan.explain()])


@app.command("case")
def _case(
    case: Case,
    backend: Backend = "auto",
    kernel: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="fma (the default), compensated, mixed, wide, scipy, cupy."
        ),
    ] = None,
    output: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Judge a saved .npy result. Repeat for each output."),
    ] = None,
    save: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE.npy", help="Keep the kernel's result. Repeat for each output."),
    ] = None,
    rows: Annotated[
        str | None, typer.Option(metavar="0:16,500", help="Audit exactly these rows.")
    ] = None,
    budget: Annotated[
        int,
        typer.Option(min=1, max=10**9, metavar="N", help="Millions of Arb operations to spend."),
    ] = limits.AUDIT_BUDGET,
    json: Json = False,
) -> Reply:
    """Plan, run, enclose every element, audit and judge."""
    from verify import cases, pipeline, progress
    from verify.cli import saving, summary
    from verify.cli.rows import parse_rows

    if output and kernel is not None:
        raise InputError("give --kernel or --output, not both")
    with progress.shown():
        loaded = cases.load(case)
        audited = None if rows is None else parse_rows(rows, len(loaded.problem.input))
        saved = output or ([] if kernel is not None else loaded.outputs)
        name = loaded.kernel if kernel is None else kernel
        if save:
            if saved:
                raise InputError(
                    "--save keeps a kernel's result, but saved outputs are being judged"
                )
            saving.check(loaded, save)
        results = pipeline.read_results(loaded, saved) if saved else None
        device = pipeline.backend_for(loaded, None if saved else name, backend)
        plan = loaded.plan()
        if results is None:
            results = pipeline.run_kernel(plan, name, device)
        if save:
            saving.save(loaded, save, results.outputs)
        certificate = pipeline.certify(loaded, plan, device, results, audited, budget)
    lines = as_json(certificate) if json else summary.lines(loaded.problem, plan, certificate)
    return Reply(lines, STATUS[certificate.verdict])


@app.command("bench")
def _bench(case: Case, backend: Backend = "auto", json: Json = False) -> Reply:
    """Verify every kernel and control, then time those that pass, and the proof."""
    from verify import cases, progress
    from verify.backends import open_backend
    from verify.bench import table, timing

    with progress.shown():
        report = timing.measure(cases.load(case), open_backend(backend))
    return Reply(as_json(report) if json else table.lines(report), STATUS[report.verdict])


@app.command("doctor")
def _doctor(backend: Backend = "auto", json: Json = False) -> Reply:
    """Show devices and versions, and self-test FMA, rounding and subnormals."""
    from verify.cli import doctor

    return doctor.examine(backend, json)
