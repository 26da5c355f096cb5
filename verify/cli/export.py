"""`verify export`."""

import shlex
from pathlib import Path

from verify import progress
from verify.cli.reply import Reply, json_reply


@progress.shown()
def answer(name: str, folder: Path, json: bool) -> Reply:
    from verify.backends import open_backend
    from verify.checking.functions import export
    from verify.operations import cases

    case = cases.load(name)
    open_backend("cpu")
    with progress.working("Exporting"):
        file = export.write(case, folder, {})
    outputs = [f"--output=y{n}.npy" for n in range(len(case.problem.outputs))]
    command = shlex.join(
        ["verify", "case", str(file) if file.is_absolute() else f"./{file}", *outputs]
    )
    if json:
        return json_reply({"case": str(file), "plan": case.plan().record, "command": command})
    advice = "Save your results as .npy, .mtx, .csv or .mat, and have them judged:"
    heading = [f"{file}: {case.problem.describe()}", *case.notes, case.plan().headline()]
    return Reply([*heading, "", advice, command])
