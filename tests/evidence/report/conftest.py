import copy
import json
from pathlib import Path

import pytest

from tests.support.certifying import _quickly, cache, certify  # noqa: F401


@pytest.fixture
def report(verify):
    """Gives the page."""

    def run(path="packet", *options, status=0):
        ran = verify("report", path, "--out", "page.html", *options)
        assert ran.status == status, ran
        return Path("page.html").read_text(encoding="utf-8")

    return run


@pytest.fixture
def gated(verify, certify, dense, mine):  # noqa: F811
    """Writes the outcome of a gate in which one case is the same, one fails and one is gone."""
    certify(dense("same.toml"), dense("worse.toml", kernel=f'"{mine()}"'), dense("gone.toml"))
    mine("Y[17, 1] += 1e-9")
    Path("gone.toml").unlink()
    outcome = verify("gate", "packet", "--json").json

    def write(change=lambda table: None):
        change(table := copy.deepcopy(outcome))
        Path("gate.json").write_text(json.dumps(table), encoding="utf-16")  # As PowerShell saves.
        return "gate.json"

    return write
