"""Whether a kernel is slower than its baseline. docs/gate.md gives the rule."""

import statistics

from verify.bench.report import CONDITIONS, Report

_SLOWER = 1.1  # The least ratio of times that counts, as in the benchmark's gates.


def _block_medians(report: Report, kernel: str | None) -> list[float]:
    """The median of each block of the kernel's fastest row. None takes the fastest control."""
    found = list[float]()
    for run in report.runs:
        timings = [
            row.timings[CONDITIONS[0]]
            for row in run.rows
            for candidate in [run.candidates[row.candidate]]
            if (candidate.kernel == kernel if kernel else candidate.role == "control")
        ]
        if timings:
            found += [statistics.median(b) for b in min(timings, key=lambda t: t.median).blocks]
    return found


def slowdown(old: Report, was: str, new: Report, now: str) -> str | None:
    """Describe how much slower the kernel `now` is than `was`, or return None if it is not.

    Each of today's blocks must take `_SLOWER` times as long as any of the baseline's, but for one
    outlier on each side. If the controls are slower too, that much is put down to the machine.
    """
    then, today = sorted(_block_medians(old, was)), sorted(_block_medians(new, now))
    controls, machine = [_block_medians(report, None) for report in (old, new)], 1.0
    if all(controls):
        machine = max(statistics.median(controls[1]) / statistics.median(controls[0]), 1)
    if today[1] <= then[-2] * _SLOWER * machine:
        return None
    before, after = statistics.median(then), statistics.median(today)
    times = f"{after / 1000:,.1f} microseconds, and took {before / 1000:,.1f}"
    return f"it takes {times} ({after / before:.2f} times)"
