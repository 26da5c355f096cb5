"""From samples to figures, and from figures to the gates of the K GraphFuse study."""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np

from verify.bench.report import CONDITIONS, CandidateRecord, Errors, Ratio, Row, Timing

GATES = {
    "median": "at least 10% below the control's",
    "interval": "the ratio's 95% interval lies above 1",
    "p95": "no worse than the control's",
    "accuracy": "no Frobenius or largest error is proved above the control's, and one is below",
}

Blocks = list[list[int]]


def summarised(blocks: Blocks) -> Timing:
    p10, median, p90, p95 = np.percentile(np.concatenate(blocks), [10, 50, 90, 95]).tolist()
    return Timing(p10, median, p90, p95, blocks)


def interval(control: Blocks, ours: Blocks) -> tuple[float, float]:
    """A 95% bootstrap interval of the ratio of medians, over all resamplings of paired blocks."""
    draws = np.array(list(itertools.product(range(len(ours)), repeat=len(ours))))
    medians = [
        np.median(np.array(b)[draws].reshape(len(draws), -1), axis=1) for b in (control, ours)
    ]
    ratios, cut = np.sort(medians[0] / medians[1]), len(draws) // 40
    return float(ratios[cut]), float(ratios[-1 - cut])


def is_more_accurate(ours: Sequence[Errors], control: Sequence[Errors]) -> bool:
    pairs = [
        (getattr(a, name), getattr(b, name))
        for a, b in zip(ours, control, strict=True)
        for name in Errors.__struct_fields__
    ]
    worse = any(b[1] is not None and a[0] > b[1] for a, b in pairs)
    return not worse and any(a[1] is not None and a[1] < b[0] for a, b in pairs)


def rows(
    candidates: Sequence[CandidateRecord],
    samples: Mapping[int, Mapping[str, Blocks]],
    least_time: float,
) -> list[Row]:
    """The table's rows, from the samples of each candidate under each condition.

    `least_time` is how long a plain copy would take to move each input and output once.
    """
    indices, main = list(samples), CONDITIONS[0]
    timings = [{name: summarised(b) for name, b in samples[index].items()} for index in indices]
    controls = [n for n, index in enumerate(indices) if candidates[index].role == "control"]
    found = []
    for index, own in zip(indices, timings, strict=True):
        speedups, gates = {}, None
        for name, timing in own.items():
            if not (rivals := [n for n in controls if name in timings[n]]):
                continue
            best = min((timings[n][name].median, n) for n in rivals)[1]
            ends = interval(timings[best][name].blocks, timing.blocks)
            speedups[name] = Ratio(best, timings[best][name].median / timing.median, *ends)
        if speedups and candidates[index].role == "kernel":
            best = speedups[main].control
            gates = {
                "median": 10 * own[main].median <= 9 * timings[best][main].median,
                "interval": speedups[main].low > 1,
                "p95": own[main].p95 <= timings[best][main].p95,
                "accuracy": is_more_accurate(
                    candidates[index].errors, candidates[indices[best]].errors
                ),
            }
        medians = np.median(own[main].blocks, axis=1)
        drift = float(medians.max() / medians.min())
        found.append(Row(index, own, speedups, gates, drift, least_time / own[main].median))
    return found
