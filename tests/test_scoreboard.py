"""The scoreboard's planted kernels are right without their faults, and it counts as it says."""

import pytest

import verify

torch = pytest.importorskip("torch")

from benchmarks import verdicts  # noqa: E402


@pytest.mark.long
@pytest.mark.parametrize("name", verdicts.FAMILIES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_a_planted_kernel_is_right_but_for_its_fault(name, dtype):
    family = verdicts.FAMILIES[name]
    args = family.arguments(verdicts.Draw("heavy-tailed", dtype, "cpu", 0, None))
    problem = verify.Reference(family.reference, args, backward=family.backward)
    right = verdicts.results(family.with_fault(""), args, problem.cotangents)
    verify.assert_accurate(problem, right, budget=1)
    for fault in family.faults if dtype is torch.float32 else ():
        wrong = verdicts.results(family.with_fault(fault), args, problem.cotangents)
        assert all(map(torch.equal, right, wrong)) == ("truncates" in fault), fault


def test_a_fault_is_scored_by_every_judge():
    entry = verdicts.Entry("SwiGlu", "a store that truncates", True, "bfloat16", "normal")
    row = verdicts.score("cpu", None, entry)
    assert (row["result"], row["function"], row["assert_close"]) == ("suspect", "suspect", "fail")
    harmless = verdicts.score("cpu", None, entry._replace(dtype="float32"))
    caught, left_out = verdicts.totals([row, harmless])[1:]
    assert caught.split()[3:5] == ["1", "1"] and left_out.startswith("1 left out")
