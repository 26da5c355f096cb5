"""A benchmark as a person reads it."""

from verify.bench.report import CONDITIONS, CandidateRecord, Report, Row, Run
from verify.text import columns


def lines(report: Report) -> list[str]:
    found = [f"{report.case} on {report.backend} ({report.device})", report.plan]
    found += [f"planning took {report.planning / 1e9:.2f} s; the gates, declared beforehand:"]
    found += [f"  {name}: {rule}" for name, rule in report.gates.items()]
    for number, run in enumerate(report.runs, 1):
        speed = f"a copy moves {report.copy_bytes / run.copy.median:,.0f} GB/s"
        found += ["", f"run {number} of {len(report.runs)}: {speed}; times are in microseconds"]
        found += [*_speeds(run), "", *_conditions(run)]
        found += [*_batches(run), *_pairs(run), *_remarks(run)]
    return found + _inspections(report)


def _name(candidate: CandidateRecord) -> list[str]:
    return [candidate.kernel, candidate.launch]


def _time(nanoseconds: float) -> str:
    decimals = 2 if nanoseconds < 1e4 else 1 if nanoseconds < 1e6 else 0
    return f"{nanoseconds / 1000:,.{decimals}f}"


def _gates(row: Row) -> str:
    missed = [name for name, holds in (row.gates or {}).items() if not holds]
    return "" if row.gates is None else f"MISSED {', '.join(missed)}" if missed else "all met"


def _speeds(run: Run) -> list[str]:
    table = [["", "launch", "p10", "median", "p90", "p95", "speed-up (95%)", "gates"]]
    for row in run.rows:
        timing, ratio = row.timings[CONDITIONS[0]], row.speedups.get(CONDITIONS[0])
        times = map(_time, (timing.p10, timing.median, timing.p90, timing.p95))
        gain = f"{ratio.median:.2f} ({ratio.low:.2f} to {ratio.high:.2f})" if ratio else ""
        if ratio and run.rows[ratio.control] is row:
            gain = f"1: control, drift {row.drift - 1:.1%}"
        table.append([*_name(run.candidates[row.candidate]), *times, gain, _gates(row)])
    return columns(table)


def _conditions(run: Run) -> list[str]:
    others = list(dict.fromkeys(name for row in run.rows for name in list(row.timings)[1:]))
    table = [["medians", "launch", *others, "of bandwidth", "prepared in", "chosen"]]
    for row in run.rows:
        if (candidate := run.candidates[row.candidate]).role == "proof":
            continue
        times = (_time(row.timings[c].median) if c in row.timings else "" for c in others)
        used = [
            f"; {r.registers} registers, {r.shared_bytes // 1024} KB, occupancy {r.occupancy:.0%}"
            for r in candidate.resources[:1]
        ]
        facts = [f"{row.bandwidth_share:.0%}", f"{candidate.preparation / 1e9:.2f} s"]
        table.append([*_name(candidate), *times, *facts, "".join([candidate.configuration, *used])])
    return columns(table)


def _batches(run: Run) -> list[str]:
    names = list(dict.fromkeys(c for row in run.rows for c in row.timings if c not in CONDITIONS))
    table = [["p10, median, p90", "launch", *names]]
    for row in run.rows:
        each = (row.timings.get(name) for name in names)
        cells = [", ".join(map(_time, (t.p10, t.median, t.p90))) if t else "" for t in each]
        if any(cells):
            table.append([*_name(run.candidates[row.candidate]), *cells])
    return ["", *columns(table)] if names else []


def _pairs(run: Run) -> list[str]:
    names = list(dict.fromkeys(pair.condition for pair in run.pairs))
    table = [["median paired differences", "launch", "from", *names]]
    for places in dict.fromkeys((pair.row, pair.baseline) for pair in run.pairs):
        own, baseline = (run.candidates[run.rows[n].candidate] for n in places)
        found = {p.condition: f"{p.median / 1000:+.2f}" for p in run.pairs if p.row == places[0]}
        table.append([*_name(own), baseline.kernel, *(found.get(name, "") for name in names)])
    return ["", *columns(table)] if names else []


def _inspections(report: Report) -> list[str]:
    table = [["inspection", "kernel", "", ""]]
    for found in report.inspections:
        control = "caught" if found.verdict == "fail" else "NOT CAUGHT"
        verdict = control if found.is_control else found.verdict
        table.append([found.name, found.kernel, verdict, found.reason])
    return ["", *columns(table)] if report.inspections else []


def _remarks(run: Run) -> list[str]:
    found = dict.fromkeys(
        f"not timed: {', '.join(_name(c))}: {c.verdict or 'unavailable'}: {c.reason}"
        for c in run.candidates
        if c.reason
    )
    if run.rows and not run.rows[0].speedups:
        found["no control passed, so there are no speed-ups, and no gate is met"] = None
    return ["", *found] if found else []
