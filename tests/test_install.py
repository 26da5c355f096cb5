"""The wheel holds all that the command needs."""

import os
import subprocess
import sys
import zipfile

import pytest

from verify.resources import PACKAGE


@pytest.mark.long
def test_a_wheel_runs_outside_the_checkout(tmp_path):
    build = [
        sys.executable,
        "-m",
        "hatchling",
        "build",
        "--target",
        "wheel",
        "--directory",
        tmp_path,
    ]
    subprocess.run(build, cwd=PACKAGE.parent, check=True, capture_output=True)
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
        names = archive.namelist()
    top = {name.split("/")[0] for name in names if ".dist-info" not in name}
    assert top == {"verify", "pytest_verify_numerics.py"}
    assert "verify/data/kernels/filter/horner.cu" in names

    script = "import verify.cli; print(verify.__file__); verify.cli.main()"
    ran = subprocess.run(
        [sys.executable, "-c", script, "case", "ring-100k-q4"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path / "site"), "XDG_CACHE_HOME": str(tmp_path)},
        capture_output=True,
        text=True,
        check=True,
    )
    assert ran.stdout.startswith(f"{tmp_path / 'site/verify/__init__.py'}\nPASS")
