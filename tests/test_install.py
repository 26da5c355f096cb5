"""An install holds all that the README needs, and fits beside what users have."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from tests.support.files import ROOT
from tests.support.manual import examples

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
LISTS = [PROJECT["dependencies"], *PROJECT["optional-dependencies"].values()]
REQUIREMENTS = [Requirement(line) for lines in LISTS for line in lines]


def test_every_dependency_has_a_lower_bound_for_make_test_lowest_to_pin():
    assert [r.name for r in REQUIREMENTS if ">=" not in {s.operator for s in r.specifier}] == []


def test_the_versions_on_colab_are_admitted():
    colab = {"numpy": "2.1.3", "numba": "0.61.2", "typer": "0.27.3", "jax": "0.7.2"}
    assert {r.name for r in REQUIREMENTS if colab.get(r.name, "0") in r.specifier} == set(colab)


def wheel():
    build = ["-m", "hatchling", "build", "--target", "wheel", "--directory", Path.cwd()]
    subprocess.run([sys.executable, *build], cwd=ROOT, check=True, capture_output=True)
    (built,) = Path.cwd().glob("*.whl")
    return built


def git_url():
    if not (ROOT / ".git").exists():
        pytest.skip("the sources are not a Git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.long
@pytest.mark.parametrize(
    ("source", "case"), [(wheel, "ring-10k-q4"), (git_url, "reference-product")]
)
def test_an_install_runs_outside_the_checkout(tmp_path, source, case):
    pytest.importorskip("torch")
    site = tmp_path / "site"
    # The dependencies are this environment's, so nothing is downloaded.
    options = ["--no-deps", "--no-index", "--no-build-isolation", "--target", site]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, source()], check=True)
    top = {path.name for path in site.iterdir() if path.suffix != ".dist-info"} - {"__pycache__"}
    assert top == {"bin", "verify", "pytest_verify_numerics.py"}
    assert (site / "verify/data/kernels/filter/horner.cu").is_file()

    def run(*command):
        settings = {"PYTHONPATH": str(site), "XDG_CACHE_HOME": str(tmp_path)}
        return subprocess.check_output(command, env=os.environ | settings, text=True)

    first = examples(ROOT / "README.md")[0].code
    assert "verify.assert_accurate(" in first
    printed = run(sys.executable, "-c", f"{first}print(verify.__file__)")
    assert printed == f"{site / 'verify/__init__.py'}\n"
    assert run(site / "bin/verify", "case", case).startswith("PASS")
