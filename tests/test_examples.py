"""The files in examples/, in the ways that the manual's own blocks do not run them."""

import hashlib
import importlib
import json

import pytest

from tests.support.files import ROOT

EXAMPLES = ROOT / "examples"
gpu = pytest.mark.gpu


@pytest.mark.parametrize(
    ("name", "arrays", "where"),
    [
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
@pytest.mark.long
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


@pytest.mark.long
def test_the_graph_layer_passes(monkeypatch):
    pytest.importorskip("torch_geometric")
    monkeypatch.syspath_prepend(EXAMPLES)
    importlib.import_module("test_graph_layers").test_sparse_gcn()
