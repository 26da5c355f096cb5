import sys

import pytest

from verify.runtime import process


@pytest.fixture
def _in_this_process(request, monkeypatch):
    """Commands judge here, unless the test is marked `workers`."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    if not request.node.get_closest_marker("workers"):
        monkeypatch.setattr(process, "supervised", lambda task, _: task())
