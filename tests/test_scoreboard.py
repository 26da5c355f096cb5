"""The scoreboard's planted kernels are right without their faults, and it counts as it says."""

import pytest

import verify

torch = pytest.importorskip("torch")
verdicts = pytest.importorskip("benchmarks.verdicts")


@pytest.mark.long
@pytest.mark.parametrize("name", verdicts.FAMILIES)
def test_a_planted_kernel_differs_from_a_right_one_by_its_fault_alone(name):
    family = verdicts.FAMILIES[name]
    args = family.arguments(verdicts.Draw("heavy-tailed", torch.float16, "cpu", 0, None))
    problem = verify.Reference(family.reference, args, backward=family.backward)
    right = verdicts.results(family.with_fault(""), args, problem.cotangents)
    assert verify.check(problem, right, budget=1).verdict == "pass"
    for fault in family.faults:
        wrong = verdicts.results(family.with_fault(fault), args, problem.cotangents)
        assert not all(map(torch.equal, right, wrong)) or not family.backward or "epsilon" in fault


def test_a_fault_is_scored_by_every_judge():
    entry = verdicts.Entry("SwiGlu", "a store that truncates", True, "bfloat16", "normal")
    row = verdicts.score("cpu", None, entry)
    assert (row["result"], row["function"], row["assert_close"]) == ("suspect", "suspect", "fail")
    harmless = verdicts.score("cpu", None, entry._replace(dtype="float32"))
    caught, left_out = verdicts.totals([row, harmless])[1:]
    assert caught.split()[3:5] == ["1", "1"] and left_out.startswith("1 left out")
