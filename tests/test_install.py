"""The wheel holds all that the command needs, and installs beside what users have."""

import os
import subprocess
import sys
import tomllib
import zipfile
from importlib.util import find_spec

import pytest
from packaging.requirements import Requirement

from verify.resources import PACKAGE

PROJECT = tomllib.loads((PACKAGE.parent / "pyproject.toml").read_text())["project"]
LISTS = [PROJECT["dependencies"], *PROJECT["optional-dependencies"].values()]
REQUIREMENTS = [Requirement(line) for lines in LISTS for line in lines]


def test_every_dependency_has_a_lower_bound_for_make_test_lowest_to_pin():
    assert [r.name for r in REQUIREMENTS if ">=" not in {s.operator for s in r.specifier}] == []


def test_the_versions_on_colab_are_admitted():
    colab = {"numpy": "2.1.3", "numba": "0.61.2", "typer": "0.27.3", "jax": "0.7.2"}
    assert {r.name for r in REQUIREMENTS if colab.get(r.name, "0") in r.specifier} == set(colab)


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
    settings = {"PYTHONPATH": str(tmp_path / "site"), "XDG_CACHE_HOME": str(tmp_path)}
    for case in ["ring-100k-q4", *(["reference-product"] if find_spec("torch") else [])]:
        command = [sys.executable, "-c", script, "case", case]
        out = subprocess.check_output(command, cwd=tmp_path, env=os.environ | settings, text=True)
        assert out.startswith(f"{tmp_path / 'site/verify/__init__.py'}\nPASS")
