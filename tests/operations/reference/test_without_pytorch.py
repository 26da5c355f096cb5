"""References in JAX and NumPy need no PyTorch, from Python to the replay."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.files import ROOT

SOFTMAX = """
import {module} as xp
def f(x, scale):
    weights = xp.exp(scale * (x - x.max(-1, keepdims=True)))
    return weights / weights.sum(-1, keepdims=True)
def wrong(x, scale):
    return f(x, scale * 1.01)
"""
CASE = """
operation = "reference"
reference = "ref.py:f"
backward = {backward}
[inputs]
x = {{ shape = [3, 8] }}
scale = 0.3
"""
SCRIPT = """
import json, sys
import verify, verify.cli, ref
x = ref.xp.sin(ref.xp.arange(24, dtype="float32")).reshape(3, 8)
verify.assert_accurate(verify.Reference(ref.f, (x, 0.3)), ref.f(x, 0.3))
assert verify.check(verify.load("case.toml"), ref.wrong, audit=False).verdict == "fail"
commands = [
    "certify case.toml --out packet --budget 1",
    "replay packet",
]
print(json.dumps([verify.cli.run(own.split()) for own in commands]))
"""


@pytest.mark.long
@pytest.mark.parametrize("module", ["numpy", "jax.numpy"])
@pytest.mark.usefixtures("_quick_xla")
def test_python_case_files_packets_and_the_replay(module):
    pytest.importorskip(module)
    Path("ref.py").write_text(SOFTMAX.format(module=module))
    Path("case.toml").write_text(CASE.format(backward=str(module != "numpy").lower()))
    Path("site").mkdir()  # So that no worker process can import them either.
    hidden = ["torch", *(["jax"] if module == "numpy" else [])]
    Path("site/sitecustomize.py").write_text(
        f"import sys; sys.modules.update(dict.fromkeys({hidden}))"
    )
    path = os.pathsep.join([str(Path("site").resolve()), str(ROOT)])
    script = f"import sys; assert sys.modules['torch'] is None{SCRIPT}"
    ran = subprocess.run(
        [sys.executable, "-c", script],
        env=os.environ | {"PYTHONPATH": path},
        capture_output=True,
        text=True,
    )
    assert ran.returncode == 0, ran.stderr
    assert json.loads(ran.stdout.splitlines()[-1]) == [0, 0], ran.stdout + ran.stderr
