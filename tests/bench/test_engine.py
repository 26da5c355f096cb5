"""What `verify bench` times, and what it keeps. No test rests on how long anything takes."""

import pytest

from verify.backends.memory import GuardedMemory
from verify.operations.filter.candidates import OURS
from verify.operations.filter.kernels.profiles import Profile

pytestmark = pytest.mark.usefixtures("_short_benchmarks")


def timed(run):
    return [run["candidates"][row["candidate"]] for row in run["rows"]]


@pytest.mark.parametrize("more", [{}, {"direction": '"a.npy"', "theta": '[0, "1/3"]'}])
@pytest.mark.parametrize(
    "coefficients", ['["1/3", 1, "1/7"]', '[1, [[1, 2], [3, "1/7"]], 2]', "[3]"]
)
def test_every_configuration_is_judged_and_kept(verify, dense, backend, more, coefficients):
    name = dense(coefficients=coefficients, **more)
    ran = verify("bench", name, "--backend", backend.name, "--json", "--runs=2")
    runs = ran.json["runs"]
    assert ran.status == 0 and len(runs) == 2
    controls = {"cpu": {"scipy"}, "cuda": {"cupy", "torch"}}[backend.name]
    for run in runs:
        assert {c["kernel"] for c in timed(run)} >= {*OURS, *controls, "enclosure"}
        assert len(run["candidates"]) > len(run["rows"])
        for candidate in run["candidates"]:
            if candidate["role"] != "proof" and candidate["launch"] == "direct":
                assert candidate["verdict"] == "pass" and candidate["pilot"], candidate
            assert candidate["pilot"] or candidate["reason"]
    assert runs[0]["rows"][0]["timings"] != runs[1]["rows"][0]["timings"]


@pytest.mark.gpu
def test_graphs_events_and_resources(verify):
    (run,) = verify("bench", "ring-10k-q4", "--backend=cuda", "--kernel=fma", "--json").json["runs"]
    launches = {(c["kernel"], c["launch"]) for c in timed(run)}
    assert launches >= {("fma", "direct"), ("fma", "graph"), ("torch", "graph")}
    assert len(run["rows"][0]["timings"]) == 4
    used = timed(run)[0]["resources"][0]
    assert used["registers"] > 16 and 0 < used["occupancy"] <= 1


def test_a_kernel_that_is_wrong_only_when_it_is_timed_is_not_timed(verify, dense, monkeypatch):
    class Shy(Profile):
        def prepare(self, job, memory):
            apply, error = super().prepare(job, memory), not isinstance(memory, GuardedMemory)
            return lambda x: [y + 1e-9 * error for y in apply(x)]

    monkeypatch.setitem(OURS, "mixed", Shy(False, False))
    ran = verify("bench", dense(), "--backend=cpu")
    assert ran.status == 1 and "not timed: mixed, direct: fail" in ran.out
    assert "\nmixed" not in ran.out and "\nfma" in ran.out


def test_what_is_undecided_is_not_timed(verify, case):
    ran = verify("bench", case(coefficients="[1e308, 1e308]"), "--backend=cpu", "--kernel=fma")
    assert ran.status == 3 and "no control passed" in ran.out


@pytest.mark.parametrize(
    ("then", "status"),
    [("pass", 0), ("Y[0] += 1e-9", 1), ("Y[40:] = 0", 1), ("raise KeyError", 4)],
)
def test_a_users_function_joins_if_it_passes_with_its_probes(
    verify, dense, mine, monkeypatch, then, status
):
    if status != 4:  # A worker would take full-length samples.
        monkeypatch.setattr("verify.runtime.process.supervised", lambda task, _: task())
    ran = verify("bench", dense(), "--backend=cpu", "--kernel=fma", "--kernel", mine(then))
    assert ran.status == status, ran
    assert ("\nmine.py:run" in ran.out) == (status == 0) and "compensated" not in ran.out


def test_each_bounds_degree_is_timed_apart(verify):
    options = ("--backend=cpu", "--kernel=fma", "--bounds", "--json")
    (run,) = verify("bench", "ring-10k-q4", *options).json["runs"]
    bounds = verify("plan", "ring-10k-q4", "--json").json["plan"]["bounds"]
    asides = [c["kernel"] for c in timed(run) if c["role"] == "aside"]
    assert {int(name.split()[3]) for name in asides} == {bound["degree"] for bound in bounds}
