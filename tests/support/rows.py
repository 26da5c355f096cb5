"""Judging and witnessing a case of an operation along rows."""

import math
import re
from pathlib import Path

import pytest

from tests.support.packets import as_tables
from verify.checking import checks
from verify.checking.checked import Options
from verify.evidence.packets.witness import Witness


def largest_as_long(names):
    """Bundled cases as parameters. Those whose names show over a million elements take seconds."""

    def size(name):
        return (
            math.prod(map(int, shape.groups())) if (shape := re.search(r"(\d+)x(\d+)", name)) else 0
        )

    return [pytest.param(n, marks=[pytest.mark.long] if size(n) > 10**6 else []) for n in names]


def judged(case, y, backend="cpu"):
    return checks.check_outputs(case, [y], Path(), Options(backend)).certificate


def witnessed(case, y=None):
    """A certificate and its witness as JSON, of an output or else of the default kernel."""
    options = Options("cpu", observer=Witness)
    if y is None:
        checked = checks.check_kernel(case, "auto", options)
    else:
        checked = checks.check_outputs(case, [y], Path(), options)
    return as_tables(checked)
