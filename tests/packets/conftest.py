from pathlib import Path

import numpy as np
import pytest

from tests.support.packets import in_this_process
from verify.workers.local import Local


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    """The folder of references, which starts empty."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setattr("verify.packets.making.cache_folder", lambda _: folder)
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
