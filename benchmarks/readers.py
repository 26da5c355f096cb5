"""Times the readers on ten million entries, and the refusal of input past each limit.

Run as `python benchmarks/readers.py`, on Linux.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

import numpy as np

ENTRIES, ROWS = 10_000_000, 1_000_000
BANNER = "%%MatrixMarket matrix coordinate real general\n"


def reading(folder: Path) -> dict[str, float]:
    """The best of three, in seconds."""
    import scipy.io
    import scipy.sparse

    from verify.io.sources import Sources

    random = np.random.default_rng(0)
    rows, columns = random.integers(ROWS, size=(2, ENTRIES))
    a = scipy.sparse.coo_array((random.normal(size=ENTRIES), (rows, columns)), shape=(ROWS, ROWS))
    scipy.io.mmwrite(folder / "a.mtx", a)
    scipy.io.savemat(folder / "a.mat", {"A": a})
    scipy.sparse.save_npz(folder / "a.npz", a)
    body = (folder / "a.mtx").read_text().split("\n", 3)[3]
    (folder / "edges.txt").write_text(body)
    (folder / "edges.csv").write_text(body.replace(" ", ","))

    def once(name: str) -> float:
        start = time.perf_counter()
        Sources(folder).matrix(name)
        return time.perf_counter() - start

    names = ("a.mtx", "edges.txt", "edges.csv", "a.npz", "a.mat")
    return {name: min(once(name) for _ in range(3)) for name in names}


def refusals(folder: Path) -> dict[str, dict[str, float]]:
    """Of the whole command."""
    sizes = {"one": "1 1 1\n1 1 1", "rows": "999999999 999999999 1", "entries": "9 9 9999999999"}
    for name, line in sizes.items():
        (folder / f"{name}.mtx").write_text(f"{BANNER}{line}\n")
    (folder / "ids.txt").write_text("0 99999999999 1\n")
    np.lib.format.open_memmap(folder / "wide.npy", "w+", "f8", (1, 200_000_000))
    with zipfile.ZipFile(folder / "big.npz", "w") as archive, archive.open("a.npy", "w") as member:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
        np.lib.format.write_array_header_1_0(member, header)
    changes = {
        "rows": {"operator": '"rows.mtx"'},
        "entries": {"operator": '"entries.mtx"'},
        "ids": {"operator": '{ file = "ids.txt", ids = "from-0" }'},
        "archive": {"operator": '"big.npz"'},
        "channels": {"input": '"wide.npy"'},
        "degree": {"coefficients": str([1] * 100_000)},
        "degree in a file": {"coefficients": '"wide.npy"'},
        "exponent": {"coefficients": '["1e-999999999"]'},
        "digits": {"coefficients": f'["{"7" * 1_000_000}"]'},
    }
    found = {}
    for name, change in changes.items():
        keys = {"operation": '"filter"', "operator": '"one.mtx"', "input": "{ channels = 1 }"}
        keys |= {"coefficients": "[1]"} | change
        (folder / "case.toml").write_text("".join(f"{k} = {v}\n" for k, v in keys.items()))
        start, command = time.perf_counter(), [sys.executable, "-m", "verify", "case", "case.toml"]
        with subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL) as child:
            _, status, usage = os.wait4(child.pid, 0)
        if os.waitstatus_to_exitcode(status) != 2:
            raise SystemExit(f"{name} was not refused")
        found[name] = {"seconds": time.perf_counter() - start, "MB": usage.ru_maxrss * 1024 / 1e6}
    return found


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        # Refusals come first: a child's peak of memory starts from its parent's.
        print(
            json.dumps(
                {"refusals": refusals(Path(scratch)), "reading": reading(Path(scratch))}, indent=2
            )
        )
