"""A benchmark's samples as distributions, on one logarithmic axis for each run."""

import collections
import math
from typing import NamedTuple

from verify.bench import table
from verify.bench.report import CONDITIONS, Report, Row, Run
from verify.evidence.report.canvas import Mark, Scale, mark

_BINS = 125
_SPAN, _TALL = 1000, 20  # The width and height of a strip's view box.
_CONDITION = CONDITIONS[0]


class Strip(NamedTuple):
    name: str
    role: str
    detail: str
    marks: list[Mark]
    median: str
    speedup: str
    missed: list[str] | None  # The speed gates that it missed, or None if none applies.


class RunChart(NamedTuple):
    strips: list[Strip]
    ticks: list[tuple[str, str]]
    grid: str


class Benchmark(NamedTuple):
    device: str
    runs: list[RunChart]
    warnings: list[str]
    lines: list[str]


def benchmark(report: Report) -> Benchmark:
    warnings = [
        f"{candidate.kernel} was not timed: {candidate.verdict}: {candidate.reason}"
        for run in report.runs
        for candidate in run.candidates
        if candidate.verdict not in ("pass", None)
    ]
    warnings += [
        f"the inspection {found.name} of {found.kernel}: {found.verdict}: {found.reason}"
        for found in report.inspections
        if found.verdict != ("fail" if found.is_control else "pass")
    ]
    runs = [_run_chart(run) for run in report.runs if run.rows]
    return Benchmark(report.device, runs, list(dict.fromkeys(warnings)), table.lines(report))


def _duration(nanoseconds: float) -> str:
    size, unit = next(
        pair
        for pair in ((1e9, "s"), (1e6, "ms"), (1e3, "µs"), (1, "ns"))
        if nanoseconds >= 0.9995 * pair[0] or pair[0] == 1
    )
    return f"{nanoseconds / size:.3g} {unit}"


def _run_chart(run: Run) -> RunChart:
    timings = [row.timings[_CONDITION] for row in run.rows]
    low = math.log10(max(min(timing.p10 for timing in timings), 1)) - 0.12
    high = math.log10(max(*(timing.p95 for timing in timings), 1)) + 0.12
    x = Scale(low, high, 0, _SPAN, is_logarithmic=True)
    leads: tuple[int, ...] = (1,) if high - low > 3 else (1, 3) if high - low > 1.6 else (1, 2, 5)
    leads = leads if high - low > 0.7 else (1, 2, 3, 5, 7)
    rounds = (
        lead * 10**n for n in range(max(math.floor(low), 0), math.ceil(high)) for lead in leads
    )
    ticks = [time for time in rounds if 0.05 * _SPAN < x(time) < 0.95 * _SPAN]
    rows = sorted(run.rows, key=lambda row: row.timings[_CONDITION].median)
    return RunChart(
        [_strip(run, row, x) for row in rows],
        [(f"{100 * x(time) / _SPAN:.1f}%", _duration(time)) for time in ticks],
        "".join(f"M{x(time):.0f},0v{_TALL}" for time in ticks),
    )


def _strip(run: Run, row: Row, x: Scale) -> Strip:
    candidate, timing = run.candidates[row.candidate], row.timings[_CONDITION]
    width = _SPAN // _BINS
    samples = (sample for block in timing.blocks for sample in block)
    counts = collections.Counter(min(int(x(sample) / width), _BINS - 1) for sample in samples)
    most = max(counts.values())
    bars = "".join(
        f"M{place * width},{_TALL}v-{max(_TALL * count / most, 1.5):.3g}h{width}V{_TALL}z"
        for place, count in sorted(counts.items())
    )
    left, right = x(timing.p10), x(timing.p90)
    speedup, ratio = "", row.speedups.get(_CONDITION)
    if ratio and run.rows[ratio.control] is row:
        speedup = "the fastest control"
    elif ratio:
        speedup = f"{ratio.median:.2f}\N{MULTIPLICATION SIGN} ({ratio.low:.2f} to {ratio.high:.2f})"
    return Strip(
        candidate.kernel,
        candidate.role,
        ", ".join(filter(None, (candidate.role, candidate.launch))),
        [
            mark("rect", "span", x=left, y=0, width=right - left, height=_TALL),
            mark("path", "samples", d=bars),
            mark("path", "median", d=f"M{x(timing.median):.0f},0v{_TALL}"),
        ],
        _duration(timing.median),
        speedup,
        None if row.gates is None else [name for name, holds in row.gates.items() if not holds],
    )
