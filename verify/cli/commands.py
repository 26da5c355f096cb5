"""The commands and their options. Each imports its work, so that help and `list` answer at once."""

import functools
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from verify import __version__, limits
from verify.choices import ArraysChoice, BackendChoice
from verify.cli.reply import Reply, json_reply
from verify.errors import InputError
from verify.operations import catalogue
from verify.text import columns

app = typer.Typer(add_completion=False, rich_markup_mode=None)

Case = Annotated[
    str, typer.Argument(metavar="CASE", help="A bundled id, a case file or a KernelBench problem.")
]
Backend = Annotated[BackendChoice, typer.Option(help="auto takes a GPU if there is one.")]
NoProbes = Annotated[bool, typer.Option("--no-probes", help="Try no input but the case's own.")]
Json = Annotated[bool, typer.Option("--json", help="Print only JSON.")]
Packet = Annotated[Path, typer.Argument(metavar="DIR", help="A packet from `verify certify`.")]
Arrays = Annotated[
    ArraysChoice | None,
    typer.Option(help="What your function is handed: numpy on cpu and cupy on cuda by default."),
]
Model = Annotated[
    str | None,
    typer.Option(metavar="NAME|FILE", help="A scan's cost model, in place of the device's own."),
]
Budget = Annotated[
    int, typer.Option(min=1, max=10**9, metavar="N", help="Millions of Arb operations to spend.")
]
Jobs = Annotated[
    int, typer.Option(min=1, max=256, metavar="N", help="Cases at once on each GPU, or on the CPU.")
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run the cases on this Dask cluster.")
]
Send = Annotated[
    list[Path] | None,
    typer.Option(metavar="PATH", help="A further file or folder for the cluster. Can be repeated."),
]


def _positive(seconds: float) -> float:
    if not seconds > 0:
        raise InputError("--timeout must be more than 0")
    return seconds


Timeout = Annotated[
    float,
    typer.Option(
        metavar="SECONDS", callback=_positive, help="For each import and call of your code."
    ),
]


def _on_case(case: str, task: Callable[[], Reply], timeout: float) -> Reply:
    """A reference is the user's code, so it gets a process of its own."""
    from verify.runtime.process import supervised

    return supervised(task, timeout) if catalogue.runs_reference(case) else task()


@app.callback(invoke_without_command=True)
def _root(
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> Reply:
    """Prove how far each element of a kernel's output is from the truth.

    Exit status: 0 pass, 1 fail, 2 bad input, 3 suspect or undecided, 4 could not run.
    """
    return Reply([f"verify {__version__}"])


@app.command("list")
def _list(json: Json = False) -> Reply:
    """List the bundled cases."""
    cases = catalogue.descriptions()
    if json:
        return json_reply({"cases": cases})
    absent = ["", "The cases of the operation `reference` need PyTorch: pip install torch"]
    return Reply([*columns(list(cases.items())), *([] if find_spec("torch") else absent)])


@app.command("plan")
def _plan(
    case: Case,
    backend: Backend = "auto",
    model: Model = None,
    timeout: Timeout = 600,
    json: Json = False,
) -> Reply:
    """Show what is decided before dispatch. No kernel runs, but a reference is traced."""
    from verify.cli.plan import answer

    return _on_case(case, functools.partial(answer, case, backend, model, json), timeout)


@app.command("case")
def _case(
    case: Case,
    backend: Backend = "auto",
    kernel: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Yours, as file.py:function, module:function or a KernelBench solution.py; or one "
            "of ours, such as compensated or cluster. The error for an unknown name lists them.",
        ),
    ] = None,
    changes: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="KEY=VALUE",
            help="A key of the case, such as arithmetic.matmul=tf32. Can be repeated.",
        ),
    ] = None,
    arrays: Arrays = None,
    output: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Judge a saved result. Repeat for each output."),
    ] = None,
    save: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE.npy", help="Keep the kernel's result. Repeat for each output."),
    ] = None,
    rows: Annotated[
        str | None, typer.Option(metavar="0:16,500", help="Audit exactly these rows.")
    ] = None,
    model: Model = None,
    budget: Budget = limits.AUDIT_BUDGET,
    timeout: Timeout = 600,
    no_probes: NoProbes = False,
    json: Json = False,
) -> Reply:
    """Plan, run, enclose every element, audit and judge."""
    from verify.cli.case import answer, runs_users_code
    from verify.runtime.process import supervised

    changes, output, save, probes = changes or [], output or [], save or [], not no_probes
    options = (backend, kernel, arrays, output, save, rows, model, budget, probes, json)
    task = functools.partial(answer, case, changes, *options)
    return supervised(task, timeout) if runs_users_code(case, changes, kernel, output) else task()


@app.command("export")
def _export(
    case: Case,
    folder: Annotated[Path, typer.Argument(metavar="DIR")],
    timeout: Timeout = 600,
    json: Json = False,
) -> Reply:
    """Write the inputs as files, for a kernel in another language."""
    from verify.cli.export import answer

    return _on_case(case, functools.partial(answer, case, folder, json), timeout)


@app.command("faults")
def _faults(
    case: Case,
    backend: Backend = "auto",
    timeout: Timeout = 600,
    no_probes: NoProbes = False,
    json: Json = False,
) -> Reply:
    """Show which planted faults a case catches, beside rules like allclose."""
    from verify.cli.faults import answer

    return _on_case(case, functools.partial(answer, case, backend, not no_probes, json), timeout)


@app.command("bench")
def _bench(
    case: Case,
    backend: Backend = "auto",
    kernel: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="Add your function, or time only these of ours. Repeat it."
        ),
    ] = None,
    arrays: Arrays = None,
    bounds: Annotated[
        bool, typer.Option("--bounds", help="Also time the degree that each bound would choose.")
    ] = False,
    runs: Annotated[int, typer.Option(min=1, max=100, metavar="N", help="Separate runs.")] = 1,
    model: Model = None,
    timeout: Timeout = 600,
    no_probes: NoProbes = False,
    json: Json = False,
) -> Reply:
    """Verify kernels and library controls, and time those that pass."""
    if catalogue.runs_reference(case):
        raise InputError(f"{case}: `verify bench` does not take a reference; try `verify case`")
    from verify.cli.bench import answer
    from verify.runtime.process import supervised

    kernels = kernel or []
    task = functools.partial(
        answer, case, backend, kernels, arrays, not no_probes, bounds, runs, model, json
    )
    return supervised(task, timeout) if any(":" in name for name in kernels) else task()


@app.command("certify")
def _certify(
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder, or an earlier packet.")],
    cases: Annotated[
        list[str] | None,
        typer.Argument(metavar="[CASE]...", help="Ids, globs, files or folders. Default: all ids."),
    ] = None,
    kernel: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="In place of each case's own; or all. Can be repeated."),
    ] = None,
    backend: Backend = "auto",
    arrays: Arrays = None,
    timing: Annotated[
        bool, typer.Option("--timing", help="Add a benchmark of each kernel, for the gate too.")
    ] = False,
    model: Model = None,
    budget: Budget = limits.AUDIT_BUDGET,
    timeout: Timeout = 600,
    no_probes: NoProbes = False,
    jobs: Jobs = 1,
    scheduler: Scheduler = None,
    send: Send = None,
    json: Json = False,
) -> Reply:
    """Write a packet: a certificate for each case and kernel, which anyone can recheck."""
    from verify import progress
    from verify.cli.certify import answer
    from verify.evidence.packets.certify import certify
    from verify.evidence.packets.manifest import Settings
    from verify.evidence.packets.selection import recorded_model
    from verify.runtime.placement import Placement

    settings = Settings(arrays, not no_probes, budget, timing, recorded_model(model))
    executor = Placement(timeout, scheduler, send or [], jobs).executor(backend != "cpu", timing)
    with progress.shown():
        rows, left_out = certify(cases or [], kernel or [], backend, settings, out, executor)
    return answer(rows, left_out, out, json)


@app.command("replay")
def _replay(
    folder: Packet,
    full: Annotated[
        bool, typer.Option("--full", help="Rebuild the inputs, and repeat each proof on the CPU.")
    ] = False,
    json: Json = False,
) -> Reply:
    """Recheck a packet without a GPU. No code from it runs."""
    from verify.cli.replay import answer

    return answer(folder, full, json)


_CAUSES = (
    "outside, suspect, undecided, accuracy, bits, degree, inputs, kernel, probes, slower, missing "
    "or new"
)


@app.command("gate")
def _gate(
    folder: Packet,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Write JUnit XML.")] = None,
    markdown: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a summary.")] = None,
    allow: Annotated[
        list[str] | None, typer.Option(metavar="CAUSE", help=f"Stay green on it: {_CAUSES}.")
    ] = None,
    fail_on: Annotated[
        list[str] | None,
        typer.Option(metavar="CAUSE", help="Go red on it. All but bits and new do."),
    ] = None,
    kernel: Annotated[
        str | None, typer.Option(metavar="NAME", help="Run this in place of each baseline's.")
    ] = None,
    backend: Annotated[BackendChoice, typer.Option(help="auto takes each baseline's.")] = "auto",
    arrays: Arrays = None,
    timeout: Timeout = 600,
    jobs: Jobs = 1,
    scheduler: Scheduler = None,
    send: Send = None,
    json: Json = False,
) -> Reply:
    """Run a packet's cases on today's code, and compare. The packet is never changed."""
    from verify.cli.gate import answer
    from verify.evidence.gate import reports
    from verify.evidence.gate.rerun import Overrides
    from verify.runtime.placement import Placement

    wanted: dict[reports.Writer, Path | None] = {reports.junit: junit, reports.markdown: markdown}
    files = {writer: path for writer, path in wanted.items() if path is not None}
    placement = Placement(timeout, scheduler, send or [], jobs)
    overrides = Overrides(backend, kernel, arrays, placement.flags())
    return answer(folder, allow or [], fail_on or [], overrides, placement, files, json)


@app.command("report")
def _report(
    path: Annotated[
        Path,
        typer.Argument(
            metavar="DIR|FILE",
            help="A packet, a folder of certificates, or the JSON of a case or a gate.",
        ),
    ],
    out: Annotated[Path, typer.Option(metavar="FILE.html", help="The page to write.")],
    replay: Annotated[
        bool, typer.Option("--replay", help="Recompute the packet first, as `verify replay` does.")
    ] = False,
    json: Json = False,
) -> Reply:
    """Write one offline HTML page of certificates, or of a gate's outcome."""
    from verify.cli.report import answer

    return answer(path, out, replay, json)


@app.command("calibrate")
def _calibrate(
    operation: Annotated[str, typer.Argument(metavar="OPERATION", help="scan")],
    out: Annotated[
        Path, typer.Option(metavar="FILE.json", help="A new file, or an earlier model.")
    ],
    json: Json = False,
) -> Reply:
    """Time the kernels on this GPU, and fit and freeze a cost model."""
    from verify.cli import models

    return models.calibrate(operation, out, json)


@app.command("model")
def _model(
    model: Annotated[str, typer.Argument(metavar="NAME|FILE")],
    trial: Annotated[
        bool, typer.Option("--trial", help="Time its choices on this GPU, against the controls.")
    ] = False,
    json: Json = False,
) -> Reply:
    """Show a cost model, refit it, and tell how it does on a shape that is left out."""
    from verify.cli import models

    return models.examine(model, trial, json)


@app.command("doctor")
def _doctor(backend: Backend = "auto", json: Json = False) -> Reply:
    """Show devices and versions, and self-test their arithmetic."""
    from verify.cli import doctor

    return doctor.examine(backend, json)
