import functools
import json
import os
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import settings

from verify import cli
from verify.backends import open_backend, open_cuda
from verify.errors import CannotRunError

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")


@functools.cache
def _why_no_gpu():
    try:
        open_cuda()
    except CannotRunError as error:
        return str(error)
    return None


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and _why_no_gpu():
        pytest.skip(_why_no_gpu())


@pytest.fixture(scope="session")
def cpu():
    return open_backend("cpu")


@pytest.fixture(scope="session")
def gpu():
    return open_backend("cuda")


@pytest.fixture(scope="session", params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def backend(request):
    return open_backend(request.param)


@pytest.fixture(scope="session")
def data():
    """Other people's files, in `matrices/` and `formats/`."""
    if not os.environ.get("VERIFY_DATA"):
        pytest.skip("VERIFY_DATA does not name a folder of public test matrices")
    return Path(os.environ["VERIFY_DATA"]).resolve()


class Ran(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out, parse_constant=pytest.fail)


@pytest.fixture
def verify(capsys, tmp_path, monkeypatch):
    """The command line, run in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        status = cli.run(list(map(str, arguments)))
        return Ran(status, *capsys.readouterr())

    return run
