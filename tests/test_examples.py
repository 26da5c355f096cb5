"""The examples that the manual shows, as it runs them."""

import hashlib
import json
import re
import shutil
import subprocess
import sys

import pytest

from verify.resources import PACKAGE

ROOT = PACKAGE.parent
EXAMPLES = ROOT / "examples"
gpu = pytest.mark.gpu


@pytest.mark.parametrize(
    ("name", "arrays", "where"),
    [
        ("scipy", "numpy", "cpu"),
        ("torch", "torch", "cpu"),
        ("jax", "jax", "cpu"),
        pytest.param("scipy", "numpy", "cuda", marks=gpu),
        pytest.param("scipy", "cupy", "cuda", marks=gpu),
        pytest.param("cupy", "cupy", "cuda", marks=gpu),
        pytest.param("torch", "torch", "cuda", marks=gpu),
        pytest.param("jax", "jax", "cuda", marks=gpu),
        pytest.param("triton", "torch", "cuda", marks=gpu),
    ],
)
def test_a_function_passes_with_its_probes(verify, name, arrays, where):
    pytest.importorskip(name)
    kernel = f"{EXAMPLES}/with_{name}.py:horner"
    options = ("--kernel", kernel, "--arrays", arrays, "--backend", where, "--json")
    ran = verify("case", EXAMPLES / "case.toml", *options)
    assert ran.status == 0, ran
    assert ran.json["outputs"][0]["dtype"] == "float32"
    assert len(ran.json["function"]["probes"]["passed"]) == 12


@pytest.mark.parametrize("name", ["cupy", "torch", "jax", "triton"])
def test_the_stored_gpu_certificates_are_of_these_files(name):
    stored = json.loads((ROOT / f"reports/examples/{name}.json").read_text())
    source = hashlib.sha256((EXAMPLES / f"with_{name}.py").read_bytes()).hexdigest()
    assert (stored["backend"], stored["verdict"]) == ("cuda", "pass")
    assert stored["provenance"]["kernel_sha256"] == source


@pytest.mark.skipif(not shutil.which("c++"), reason="no C++ compiler")
def test_a_cpp_program_is_judged_from_its_text(verify, tmp_path):
    assert verify("export", "ring-10k-q4", "ring").status == 0
    subprocess.run(["c++", "-O2", EXAMPLES / "horner.cpp", "-o", "horner"], check=True)
    printed = subprocess.check_output([tmp_path / "horner"], cwd="ring")
    (tmp_path / "y.txt").write_bytes(printed)
    assert verify("case", "ring/case.toml", "--output", "y.txt", "--backend", "cpu").status == 0


@pytest.mark.parametrize(
    ("name", "library", "checks"),
    [
        ("test_filter.py", "scipy", 2),
        ("test_rms_norm.py", "torch", 1),
        pytest.param("test_graph_layers.py", "torch_geometric", 1, marks=pytest.mark.long),
    ],
)
def test_a_pytest_example(tmp_path, name, library, checks):
    pytest.importorskip(library)
    shutil.copy(EXAMPLES / name, tmp_path)
    subprocess.run([sys.executable, "-m", "pytest"], cwd=tmp_path, check=True, capture_output=True)
    assert len(list(tmp_path.glob("verify-certificates/*.json"))) == checks


def test_the_manual_quotes_the_files_as_they_are():
    pages = "".join(path.read_text() for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
    quoted = re.findall(r"```\w+\n# (examples/\S+)\n(.*?)```", pages, re.DOTALL)
    assert len(quoted) >= 6
    for name, text in quoted:
        assert text in (ROOT / name).read_text(), name
