"""Benchmarks in a packet, in its replay and in the gate. The clock is a made-up one."""

import random

import pytest

from tests.support.packets import contents, forge, manifest_of
from verify.bench.clock import Clock

pytestmark = pytest.mark.usefixtures("_short_benchmarks")


@pytest.fixture
def clock(monkeypatch):
    """What our kernels and everything else take, and by how much samples scatter."""
    state, draw = {"ours": 1000, "others": 5000, "scatter": 0.02}, random.Random(0)

    def block(_, work, _condition, count):
        is_ours = hasattr(work.run, "func") or "Caller" in work.run.__qualname__
        time = state["ours" if is_ours else "others"] * (1 + state["scatter"] * draw.random())
        return [round(time) + draw.randrange(9) for _ in range(count)]

    monkeypatch.setattr(Clock, "block", block)
    return state


def causes(verify):
    ran = verify("gate", "packet", "--json")
    return ran.status, [
        c["detail"] for c in ran.json["cases"][0]["causes"] if c["cause"] == "slower"
    ]


def test_real_samples_replay(verify, dense, mine, backend):
    kernels = ("--kernel=fma", "--kernel=compensated", "--kernel", mine(), "--arrays=numpy")
    options = ("--timing", "--no-probes", "--backend", backend.name, "--out=packet")
    assert verify("certify", dense(), *kernels, *options).status == 0
    files = [entry["timing"] for entry in manifest_of("packet")["entries"]]
    assert files[0] == files[1] != files[2] and set(files) < contents("packet").keys()
    ran = verify("replay", "packet")
    assert ran.status == 0 and "that the timed samples were measured" in ran.out


CHANGES = {
    "median": lambda run: run["rows"][0]["timings"]["host"].update(median=900),
    "p95": lambda run: run["rows"][1]["timings"]["host, evicted"].update(p95=1),
    "ratio": lambda run: run["rows"][0]["speedups"]["host"].update(median=6),
    "interval": lambda run: run["rows"][0]["speedups"]["host"].update(low=4),
    "gate": lambda run: (gates := run["rows"][0]["gates"]).update(accuracy=not gates["accuracy"]),
    "drift": lambda run: run["rows"][1].update(drift=1),
    "share": lambda run: run["rows"][0].update(bandwidth_share=0.5),
    "verdict": lambda run: run["candidates"][0].update(verdict="fail"),
    "dropped control": lambda run: run["rows"].pop(1),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_changed_figure_fails_replay(verify, certify, dense, clock, name):
    certify(dense(), "--timing")
    forge("packet", "timing", lambda report: None)
    assert verify("replay", "packet").status == 0
    forge("packet", "timing", lambda report: CHANGES[name](report["runs"][1]))
    assert verify("replay", "packet").status == 1


@pytest.mark.parametrize(
    ("change", "status"),
    [
        ({}, 0),
        ({"ours": 500}, 0),
        ({"ours": 1060}, 0),
        ({"ours": 1300}, 1),
        ({"ours": 1300, "others": 6500}, 0),
        ({"ours": 1100, "scatter": 0.9}, 0),
    ],
)
@pytest.mark.parametrize("users", [False, True])
def test_slower_beyond_the_noise_is_red(verify, certify, dense, mine, clock, change, status, users):
    certify(dense(**{"kernel": f'"{mine()}"'} if users else {}), "--timing", "--no-probes")
    clock |= change
    found = causes(verify)
    assert (found[0], len(found[1])) == (status, status)


def test_one_slow_block_excuses_nothing(verify, certify, dense, clock):
    certify(dense(), "--timing")

    def slow(report):
        report["runs"][0]["rows"][0]["timings"]["host"]["blocks"][0] = [10**6]

    forge("packet", "timing", slow)
    clock["ours"] = 1300
    assert causes(verify)[0] == 1


def test_a_kernel_that_goes_wrong_while_it_is_timed_is_red(verify, certify, dense, mine):
    certify(dense(kernel=f'"{mine()}"'), "--timing", "--no-probes")
    mine("run.calls = vars(run).get('calls', 0) + 1; Y += run.calls > 9")
    ran = verify("gate", "packet", "--allow=missing")
    assert ran.status == 1 and "outside: mine.py:run fails in its benchmark: after" in ran.out
    certify("case.toml", "--timing", "--no-probes", status=1)


def test_another_device_is_not_compared(verify, certify, dense, clock):
    certify(dense(), "--timing")
    forge("packet", "timing", lambda report: report.update(device="another"))
    clock["ours"] = 9000
    status, (detail,) = causes(verify)
    assert status == 0 and detail.startswith("not compared")
