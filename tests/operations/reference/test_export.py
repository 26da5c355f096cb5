"""A reference's export is the same problem, and results made from its files alone are judged."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import verify as api

pytestmark = pytest.mark.usefixtures("_in_this_process")

REFERENCES = {
    "torch": """
import torch
def loss(logits, labels, scale):
    scores = (logits.float() * scale).log_softmax(-1)
    picked = scores.gather(-1, labels[..., None])
    return scores.to(logits.dtype), -picked.mean(), logits.argmax(-1), labels > 2
""",
    "jax": """
import jax
def loss(logits, labels, scale):
    scores = jax.nn.log_softmax(logits.astype("float32") * scale)
    picked = jax.numpy.take_along_axis(scores, labels[..., None], -1)
    return scores.astype(logits.dtype), -picked.mean(), logits.argmax(-1), labels > 2
""",
}
CASE = """
operation = "reference"
reference = "ref.py:loss"
backward = true
[inputs]
logits = { shape = [2, 3, 10], dtype = "bfloat16", strides = [1, 2, 6] }
labels = { shape = [2, 3], dtype = "int64", high = 10 }
scale = { values = 1.5 }
"""
# It uses NumPy only for .npy files and float32 arithmetic, as another language would use its own.
PROGRAM = """
import json, sys, tomllib
import numpy as np

def read(entry):
    x = np.load(entry["file"])
    return (x.astype(np.uint32) << 16).view(np.float32) if entry["dtype"] == "bfloat16" else x

def write(output, y):
    assert list(np.shape(y)) == output["shape"]
    if output["dtype"] == "bfloat16":
        bits = np.float32(y).view(np.uint32)
        y = ((bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype(np.uint16)
    np.save(output["file"], np.asarray(y, order="F"))

case = tomllib.load(open("case.toml", "rb"))
x, labels, scale = (read(case["inputs"][name]) for name in ("logits", "labels", "scale"))
d_scores, d_loss = map(read, case["backward"])
z = x * scale - (x * scale).max(-1, keepdims=True)
scores = z - np.log(np.exp(z).sum(-1, keepdims=True))
chosen = labels[..., None] == np.arange(10)
d_scores = d_scores - chosen * d_loss / (labels.size - int(sys.argv[1]))
d_z = d_scores - np.exp(scores) * d_scores.sum(-1, keepdims=True)
found = {
    "output[0]": scores,
    "output[1]": -scores[chosen].mean(),
    "output[2]": x.argmax(-1).astype(np.int32),
    "output[3]": labels > 2,
    "gradient of logits": d_z * scale,
    "gradient of scale": (d_z * x).sum(),
}
for output in json.load(open("outputs.json")):
    write(output, found[output["name"]])
"""


@pytest.mark.long
@pytest.mark.parametrize("library", REFERENCES)
@pytest.mark.usefixtures("_quick_xla")
def test_results_from_the_files_alone_are_judged(verify, library):
    pytest.importorskip(library)
    Path("ref.py").write_text(REFERENCES[library])
    Path("case.toml").write_text(CASE)
    exported = verify("export", "case.toml", "out")
    assert exported.status == 0 and "y4.npy  gradient of logits  bfloat16[2, 3, 10]" in exported.out
    files = [f"out/{own['file']}" for own in json.loads(Path("out/outputs.json").read_text())]

    def judged(case="out/case.toml", files=files):
        outputs = (f"--output={own}" for own in files)
        return verify("case", case, *outputs, "--budget=1", "--json")

    subprocess.run([sys.executable, "-c", PROGRAM, "0"], cwd="out", check=True)
    new, old = judged().json, judged("case.toml").json
    assert new["verdict"] == "pass" and new["inputs"] == old["inputs"]
    assert judged(files=files[:4]).status == 2
    subprocess.run([sys.executable, "-c", PROGRAM, "1"], cwd="out", check=True)
    np.save(files[2], (np.load(files[2]) + 1) % 10)
    verdicts = [own["verdict"] for own in judged().json["outputs"]]
    assert verdicts[:5] == ["pass", "pass", "fail", "pass", "fail"]


MODULE = """
import torch
class Block(torch.nn.Linear):
    def forward(self, x, parts, mask, how, unused=None):
        assert how == "1.5"
        return super().forward(x)[mask] * parts[0].float()[parts[1]]
block = Block(6, 5).bfloat16()
"""


def test_an_export_is_the_same_problem(verify):
    pytest.importorskip("torch")
    Path("mine.py").write_text(MODULE)
    Path("case.toml").write_text(
        'operation = "reference"\nreference = "mine.py:block"\nbackward = true\n'
        'result = "float16"\narithmetic = { matmul = "tf32", accumulate = "float64" }\n[inputs]\n'
        'x = { shape = [3, 6], dtype = "bfloat16", strides = [1, 7] }\nhow = { text = "1.5" }\n'
        'parts = [{ shape = [4], dtype = "float8_e4m3fn" }, { values = [3, 0, 1, 1, 2] }]\n'
        'mask = { values = [true, false, true] }\nweight = { shape = [5, 6], dtype = "bfloat16" }\n'
    )
    assert verify("export", "case.toml", "out").status == 0
    old, new = (api.load(path)._case for path in ("case.toml", "out/case.toml"))
    assert (old.problem.hashes(), old.settings()) == (new.problem.hashes(), new.settings())
    assert new.plan().own_calls().arguments.tensors["x"].stride() == (1, 7)


def test_an_exported_case_judges_a_result_from_its_files(verify, torch):
    assert verify("export", "reference-convolution", "out").status == 0
    x, w, b = (torch.from_numpy(np.load(f"out/{name}.npy")) for name in ("x", "weight", "bias"))
    y = torch.nn.functional.conv2d(x, w, b, 2, 1).numpy()
    for factor, status in ((1, 0), (1.1, 1)):
        np.save("y.npy", y * factor)
        assert verify("case", "out/case.toml", "--output=y.npy", "--budget=1").status == status
