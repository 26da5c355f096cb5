"""Whether a kernel is slower than its baseline. docs/gate.md gives the rule."""

import statistics

from verify.bench.report import CONDITIONS, Report

_LEAST = 1.1  # The difference that the published gates count as one.


def _block_medians(report: Report, kernel: str | None) -> list[float]:
    """Over all runs: of the kernel's fastest row, or with None of the fastest control's."""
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
    """The blocks' spread is the noise. One block at each end may be an accident."""
    then, today = sorted(_block_medians(old, was)), sorted(_block_medians(new, now))
    controls, lost = [_block_medians(report, None) for report in (old, new)], 1.0
    if all(controls):
        lost = max(statistics.median(controls[1]) / statistics.median(controls[0]), 1)
    if today[1] <= then[-2] * _LEAST * lost:
        return None
    before, after = statistics.median(then), statistics.median(today)
    times = f"{after / 1000:,.1f} microseconds, and took {before / 1000:,.1f}"
    return f"it takes {times} ({after / before:.2f} times)"
