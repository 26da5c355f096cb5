"""Judging and witnessing a case of an operation along rows."""

import json
from pathlib import Path

from verify import checking
from verify.packets.witness import Witness


def judged(case, y, backend="cpu"):
    return checking.check_outputs(case, [y], Path(), checking.Options(backend)).certificate


def witnessed(case, y=None):
    """A certificate and its witness as JSON, of an output or else of the default kernel."""
    options = checking.Options("cpu", onlooker=Witness)
    if y is None:
        checked = checking.check_kernel(case, "auto", options)
    else:
        checked = checking.check_outputs(case, [y], Path(), options)
    witness = json.dumps(checked.onlooker.table(checked.results.faults), allow_nan=False)
    return json.loads(checked.certificate.to_json()), json.loads(witness)
