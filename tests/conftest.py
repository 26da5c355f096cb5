import json
import os
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from tests.support.devices import why_no_gpu
from tests.support.files import BANNER
from verify import cli
from verify.backends import open_backend

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Or JAX takes most of a GPU.

STARTED_IN = Path.cwd()

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and why_no_gpu():
        pytest.skip(why_no_gpu())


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
    return STARTED_IN / os.environ["VERIFY_DATA"]


class Ran(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out, parse_constant=pytest.fail)


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def _short_benchmarks(monkeypatch):
    monkeypatch.setattr("verify.bench.clock._SAMPLES", (3, 1))
    monkeypatch.setattr("verify.backends.cpu.Cpu.cache_bytes", 1 << 12)


@pytest.fixture
def _quick_xla(monkeypatch):
    """Compiling is most of the time that a test of JAX takes."""
    monkeypatch.setenv("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")  # For other processes.
    if jax := sys.modules.get("jax"):
        jax.config.update("jax_disable_most_optimizations", True)
    yield
    if jax := sys.modules.get("jax"):
        jax.config.update("jax_disable_most_optimizations", False)


@pytest.fixture
def verify(capsys):
    """The command line."""

    def run(*arguments):
        status = cli.run(list(map(str, arguments)))
        return Ran(status, *capsys.readouterr())

    return run


@pytest.fixture
def case():
    """Writes a.mtx, e.mtx and x.npy. Gives a writer of case.toml, whose keys can be changed."""
    Path("a.mtx").write_text(BANNER + "2 2 3\n1 1 2\n1 2 1\n2 2 3\n")
    Path("e.mtx").write_text(BANNER + "2 2 1\n2 1 1\n")
    np.save("x.npy", [[1.0, 2.0], [3.0, 4.0]])

    def write(**changes):
        keys = {"operation": '"filter"', "operator": '"a.mtx"', "input": '"x.npy"'}
        keys |= {"coefficients": '["1", "1/2"]'} | changes
        lines = [f"{key} = {value}\n" for key, value in keys.items() if value is not None]
        Path("case.toml").write_text("".join(lines))
        return "case.toml"

    return write


@pytest.fixture
def dense():
    """Writes a small case with rounding errors in every element, whose keys can be changed."""
    random = np.random.default_rng(1)
    np.save("a.npy", random.normal(size=(24, 24)) / 6)
    np.save("x.npy", random.normal(size=(24, 2)))

    def write(name="case.toml", **changes):
        keys = {"operation": '"filter"', "operator": '"a.npy"', "input": '"x.npy"'}
        keys |= {"coefficients": '["1/3", "1", "1/7", "1e-9", "1e-18"]'} | changes
        Path(name).write_text("".join(f"{key} = {value}\n" for key, value in keys.items()))
        return name

    return write


@pytest.fixture
def mine():
    """Writes mine.py: Horner's rule, and then one more statement."""

    def write(then="pass"):
        Path("mine.py").write_text(
            "import numpy as np\n"
            "def run(A, X, C):\n"
            "    Y = 0 * X\n"
            "    for c in C[::-1]:\n"
            "        Y = A @ Y + X @ c.T\n"
            f"    {then}\n"
            "    return Y\n"
        )
        return "mine.py:run"

    return write


@pytest.fixture
def torch():
    return pytest.importorskip("torch")
