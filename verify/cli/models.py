"""`verify calibrate` and `verify model`."""

import tempfile
from pathlib import Path

from verify import progress
from verify.backends import open_backend
from verify.checking.protocol.kernels import Findings
from verify.cli.reply import Reply, json_reply
from verify.errors import InputError, within
from verify.operations import models
from verify.resources import replacing


@progress.shown()
def calibrate(operation: str, out: Path, json: bool) -> Reply:
    """The file is replaced whole or not at all, and only if it is a model."""
    own, target = models.of(operation), out.resolve()
    with within(f"--out {out}"):
        if out.suffix != ".json":
            raise InputError("the name must end in .json")
        tempfile.TemporaryFile(dir=target.parent).close()  # Fail now, not after the timing.
    if target.exists():
        with within("--out would replace"):
            models.read_table(out)
    model = own.calibrate(open_backend("cuda"), out.stem)
    with within(f"--out {out}"), replacing(out) as draft:
        draft.write_bytes(model)
    return _reply(own.examine(out), json)


def examine(model: str, trial: bool, json: bool) -> Reply:
    path = models.locate(model)
    operation = str(models.read_table(path)["operation"])
    with within(path):
        own = models.of(operation)
    found = own.examine(path)
    if trial:
        with progress.shown():
            found = own.trial(path, open_backend("cuda"))
    return _reply(found, json)


def _reply(found: Findings, json: bool) -> Reply:
    return json_reply(found.table) if json else Reply(found.lines)
