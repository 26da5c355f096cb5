from pathlib import Path

import pytest

from tests.evidence.packets.conftest import _quickly, cache, certify  # noqa: F401


@pytest.fixture
def report(verify):
    """Gives the page."""

    def run(path="packet", *options, status=0):
        ran = verify("report", path, "--out", "page.html", *options)
        assert ran.status == status, ran
        return Path("page.html").read_text(encoding="utf-8")

    return run
