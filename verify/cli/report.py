"""`verify report`."""

from pathlib import Path

from verify import progress
from verify.cli.reply import STATUS, Reply, json_reply
from verify.errors import InputError, file_error, within
from verify.evidence.report.page import page
from verify.evidence.report.source import read
from verify.resources import replacing

_MOST_FAULTS = 8


@progress.shown()
def answer(path: Path, out: Path, with_replay: bool, json: bool) -> Reply:
    with within(f"--out {out}"):
        target = _target(out, path)
    try:
        source = read(path, with_replay)
    except OSError as error:
        raise file_error(error.filename or path, error) from None
    made = page(source, path.resolve().name)
    with within(f"--out {out}"):
        target.parent.mkdir(parents=True, exist_ok=True)
        with replacing(target) as draft:
            draft.write_bytes(made.html)
    is_damaged = made.state == "damaged"
    verdict = "fail" if is_damaged else made.state
    if json:
        about = {"report": str(out), "verdict": verdict, "damaged": is_damaged}
        return json_reply(about | {"replayed": with_replay, "faults": made.faults}, STATUS[verdict])
    faults = [f"  {fault}" for fault in made.faults[:_MOST_FAULTS]]
    return Reply([made.headline, *faults, f"wrote {out}"], STATUS[verdict])


def _target(out: Path, path: Path) -> Path:
    """Resolve --out. It must end in .html, so that it cannot replace a file of a packet."""
    try:
        target = out.resolve()
    except RuntimeError:
        raise InputError("it is a loop of links") from None
    if target.suffix.lower() not in (".html", ".htm"):
        link = f"; it leads to {target}" if out.is_symlink() else ""
        raise InputError(f"the name must end in .html{link}")
    if target.exists():
        if not target.is_file():
            raise InputError("it exists, and is not a plain file")
        if path.exists() and target.samefile(path):
            raise InputError("it is the input, which would be lost")
    return target
