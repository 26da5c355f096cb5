"""Judging and witnessing a case of an operation along rows."""

import json
from pathlib import Path

from verify.checking import checks
from verify.evidence.packets.witness import Witness


def judged(case, y, backend="cpu"):
    return checks.check_outputs(case, [y], Path(), checks.Options(backend)).certificate


def witnessed(case, y=None):
    """A certificate and its witness as JSON, of an output or else of the default kernel."""
    options = checks.Options("cpu", observer=Witness)
    if y is None:
        checked = checks.check_kernel(case, "auto", options)
    else:
        checked = checks.check_outputs(case, [y], Path(), options)
    witness = json.dumps(checked.observer.table(checked.results.faults), allow_nan=False)
    return json.loads(checked.certificate.to_json()), json.loads(witness)
