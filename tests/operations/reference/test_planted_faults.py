"""`verify faults` and `verify export` on a reference, and the causes that are named."""

from pathlib import Path

import numpy as np
import pytest

import verify as api
from verify.checking.functions import faults

torch = pytest.importorskip("torch")

from tests.support import twins  # noqa: E402

pytestmark = pytest.mark.usefixtures("_in_this_process")


def test_every_fault_of_a_norm_is_caught_by_the_verdict_or_a_probe(verify):
    Path("mine.py").write_text(
        "def norm(x):\n"
        "    h = x.float()\n"
        "    return (h / (h.square().mean(-1, True) + 1e-5).sqrt()).to(x.dtype)\n"
    )
    Path("case.toml").write_text(
        'operation = "reference"\nreference = "mine.py:norm"\n'
        '[inputs]\nx = { shape = [4, 4096], dtype = "bfloat16" }\n'
    )
    ran = verify("faults", "case.toml", "--backend=cpu", "--json")
    found = {row["fault"]: (row["verdict"], row["probes"]) for row in ran.json["faults"]}
    assert (ran.status, found.pop("no fault")) == (0, ("pass", "pass"))
    assert found["n - 1 for n"] == found["an epsilon ten times too small"] == ("pass", "fail")
    assert len(found) == 7 and {probes for _, probes in found.values()} == {"fail"}


@pytest.mark.parametrize(
    ("family", "backward", "planted"),
    [
        ("attentions", True, {"a scale off by 1/128", "a mask off by one", "TF32 products"}),
        ("quantised_products", False, {"floor for round", "a sum's last term left out"}),
    ],
)
def test_faults_are_planted_where_the_graph_has_a_place(cpu, family, backward, planted):
    reference, args, *_ = twins.FAMILIES[family](twins.drawing(torch.float32))
    case = api.Reference(reference, [x[..., :16, :16] for x in args], backward=backward)._case
    right, *wrong = faults.survey(case, cpu, probes=False)
    assert right.verdict == "pass"
    assert planted <= {row.fault for row in wrong if row.verdict == "fail"}


MODULE = """
import torch
class Block(torch.nn.Linear):
    def forward(self, x, parts, mask, how, unused=None):
        assert how == "1.5"
        return super().forward(x)[mask] * parts[0].float()[parts[1]]
block = Block(6, 5).bfloat16()
"""


def test_an_export_is_the_same_problem(verify):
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


def test_an_exported_case_judges_a_result_from_its_files(verify):
    assert verify("export", "reference-convolution", "out").status == 0
    x, w, b = (torch.from_numpy(np.load(f"out/{name}.npy")) for name in ("x", "weight", "bias"))
    y = torch.nn.functional.conv2d(x, w, b, 2, 1).numpy()
    for factor, status in ((1, 0), (1.1, 1)):
        np.save("y.npy", y * factor)
        assert verify("case", "out/case.toml", "--output=y.npy", "--budget=1").status == status


@pytest.mark.parametrize(
    ("strides", "cause"),
    [("[1]", "one for each axis"), ("[0, 1]", "unequal elements in one place")],
)
def test_impossible_strides_are_refused(verify, strides, cause):
    Path("case.toml").write_text(
        'operation = "reference"\nreference = "torch:exp"\n'
        f"[inputs]\nx = {{ shape = [3, 6], strides = {strides} }}\n"
    )
    ran = verify("plan", "case.toml")
    assert ran.status == 2 and cause in ran.err


def causes(reference, x, result, **keys):
    certificate = api.check(api.Reference(reference, (x,), **keys), result, budget=1)
    return certificate.outputs[0].diagnosis.causes


def softmax(x):
    return x.softmax(-1)


def test_limits_tighter_than_rounding_are_named_and_not_fast_math():
    x = twins.drawing(torch.float32)(16, 256)
    (cause,) = causes(softmax, x, softmax(x), accept={"max_ulp": "1/2"})
    assert cause.startswith("limits in [accept]")
    (cause,) = causes(softmax, x, softmax(x.half()).float(), accept={"max_ulp": "1/2"})
    assert "float16" in cause


def test_bfloat16_is_not_called_float16():
    x = twins.drawing(torch.float32)(16, 256)
    (cause,) = causes(softmax, x, softmax(x).bfloat16().float())
    assert "bfloat16" in cause
    narrow = x.bfloat16()
    (cause,) = causes(softmax, narrow, narrow.exp() * (1 / narrow.exp().sum(-1, keepdim=True)))
    assert "bfloat16" in cause
