"""Figures and gates, from made-up samples."""

import pytest

from verify.bench import figures, table
from verify.bench.report import CandidateRecord, Errors, Run

EXACT, ROUGH = Errors((1.0, 1.0), (2.0, 2.0)), Errors((1.5, 1.5), (2.0, 2.0))


def steady(time):
    return [[time] * 20 for _ in range(5)]


def rows(ours, errors=EXACT):
    """Against a control of 100 and a slower one."""
    candidates = [
        CandidateRecord("ours", "kernel", "", "direct", "pass", errors=[errors]),
        CandidateRecord("slow", "control", "", "direct", "pass", errors=[EXACT]),
        CandidateRecord("fast", "control", "", "graph", "pass", errors=[ROUGH]),
    ]
    samples = {n: {"host": blocks} for n, blocks in enumerate((ours, steady(300), steady(100)))}
    return candidates, figures.rows(candidates, samples, 10.0)


def test_percentiles():
    found = figures.summarised([list(range(start, start + 21, 5)) for start in range(1, 6)])
    assert (found.p10, found.median, found.p90, found.p95) == pytest.approx((3.4, 13, 22.6, 23.8))


def test_the_fastest_control_is_the_denominator():
    row = rows(steady(25))[1][0]
    ratio = row.speedups["host"]
    assert (ratio.control, ratio.median, ratio.low, ratio.high) == (2, 4, 4, 4)
    assert (row.bandwidth_share, row.drift, all(row.gates.values())) == (0.4, 1, True)


def test_the_interval_is_over_blocks_and_keeps_their_pairs():
    one_slow = [[200] * 20, *steady(50)[1:]]  # It is the median of 5.8% of the draws.
    assert figures.interval(steady(100), one_slow) == (0.5, 2)
    assert figures.interval([[2 * t for t in block] for block in one_slow], one_slow) == (2, 2)


@pytest.mark.parametrize(
    ("ours", "errors", "missed"),
    [
        (steady(90), EXACT, []),
        (steady(91), EXACT, ["median"]),
        ([[50] * 18 + [101] * 2] * 5, EXACT, ["p95"]),
        ([[100] * 20, *steady(50)[1:]], EXACT, ["interval"]),
        (steady(50), ROUGH, ["accuracy"]),
        (steady(50), Errors((1.0, 1.0), (2.5, 2.5)), ["accuracy"]),
    ],
)
def test_a_missed_gate_is_printed_as_missed(ours, errors, missed):
    candidates, found = rows(ours, errors)
    assert [name for name, holds in found[0].gates.items() if not holds] == missed
    line = table._speeds(Run(candidates, found, found[0].timings["host"]))[1]
    assert line.endswith(f"MISSED {missed[0]}" if missed else "all met")
