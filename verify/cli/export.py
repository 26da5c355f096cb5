"""`verify export`."""

import shlex
from pathlib import Path

from verify import progress
from verify.cli.reply import Reply, json_reply
from verify.text import columns


@progress.shown()
def answer(name: str, folder: Path, json: bool) -> Reply:
    from verify.backends import open_backend
    from verify.checking.functions import export
    from verify.operations import cases

    case = cases.load(name)
    open_backend("cpu")
    with progress.working("Exporting"):
        file = export.write(case, folder, {})
    wanted = export.wanted(case)
    outputs = [f"--output={own['file']}" for own in wanted]
    command = shlex.join(
        ["verify", "case", str(file) if file.is_absolute() else f"./{file}", *outputs]
    )
    if json:
        return json_reply(
            {"case": str(file), "plan": case.plan().record, "outputs": wanted, "command": command}
        )
    advice = "Save your results as .npy, .mtx, .csv or .mat, and have them judged:"
    heading = [f"{file}: {case.problem.describe()}", *case.notes, case.plan().headline()]
    table = columns([[own["file"], own["name"], f"{own['dtype']}{own['shape']}"] for own in wanted])
    return Reply([*heading, "", *table, "", advice, command])
