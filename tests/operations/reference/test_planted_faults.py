"""`verify faults` on a reference."""

from pathlib import Path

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
