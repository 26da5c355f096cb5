"""`verify faults`."""

from verify import progress
from verify.choices import BackendChoice
from verify.cli.reply import STATUS, Reply, json_reply


@progress.shown()
def answer(name: str, backend: BackendChoice, probes: bool, json: bool) -> Reply:
    from verify.backends import open_backend
    from verify.checking.functions import faults
    from verify.operations import cases

    rows = faults.survey(cases.load(name), open_backend(backend), probes)
    status = STATUS[rows[0].verdict]
    if json:
        return json_reply({"case": name, "faults": rows, "totals": faults.totals(rows)}, status)
    return Reply(faults.table(rows), status)
