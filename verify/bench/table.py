"""A benchmark as a person reads it."""

from verify.bench.timing import Report, Timing
from verify.text import columns


def lines(report: Report) -> list[str]:
    rows = [["", "verdict", "p10 ms", "median ms", "p90 ms", f"speed-up on {report.control}"]]
    for name, verdict in report.verdicts.items():
        timing, gain = report.kernels.get(name), ""
        if timing and report.control:
            gain = f"{report.kernels[report.control].median / timing.median:.2f}"
        rows.append([name, verdict, *_times(timing), gain])
    rows += [[name, "", *_times(timing), ""] for name, timing in report.proofs.items()]
    table = columns(rows if report.control else [row[:-1] for row in rows])
    return [f"{report.case} on {report.backend} ({report.device})", report.plan, "", *table]


def _times(timing: Timing | None) -> list[str]:
    if timing is None:
        return ["", "not timed", ""]
    return [f"{1000 * seconds:.3f}" for seconds in (timing.p10, timing.median, timing.p90)]
