"""Fixtures for the folders whose tests make packets. Each one's conftest.py imports them."""

import pytest

from tests.support.packets import in_this_process
from verify.runtime.local import Local


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    """The folder of references, which starts empty."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setattr("verify.evidence.packets.making.cache_folder", lambda _: folder)
    return folder


@pytest.fixture(autouse=True)
def _quickly(request, monkeypatch):
    if not request.node.get_closest_marker("workers"):
        monkeypatch.setattr(Local, "run", in_this_process)


@pytest.fixture
def certify(verify):
    def run(*arguments, out="packet", status=0):
        ran = verify("certify", *arguments, "--backend", "cpu", "--out", out)
        assert ran.status == status, ran
        return ran

    return run
