"""A benchmark's figures and gates, from its raw samples. See docs/timing.md."""

import collections
import itertools
import statistics
from fractions import Fraction

from verify.replay.intervals import bound
from verify.replay.log import Json, Log

UNTIMED = "that the timed samples were measured, and the errors of the timed kernels"
_MAIN = "host"
_BLOCKS = 5
_PERCENTILES = {"p10": 10, "median": 50, "p90": 90, "p95": 95}
_CLOSE = Fraction(1, 2**40)


def recheck_timing(report: Json, certificate: Json, log: Log) -> None:
    own = (certificate["backend"], certificate["provenance"]["device"], certificate["inputs"])
    log.require(
        (report["backend"], report["device"], report["inputs"]) == own,
        "its timing is of another case or device",
    )
    log.require(report["runs"], "its timing has no run")
    for run in report["runs"]:
        _run(report, run, log)
        tried = [c for c in run["candidates"] if c["kernel"] == certificate["kernel"]]
        verdicts = {candidate["verdict"] for candidate in tried} - {None}
        log.require(verdicts == {"pass"}, "its kernel did not pass when it was timed")
    failed = [
        found["kernel"] for found in report.get("inspections", []) if found["verdict"] == "fail"
    ]
    log.require(certificate["kernel"] not in failed, "its kernel failed an inspection")
    log.leave(UNTIMED)


def _agrees(claim: Json, value: Fraction) -> bool:
    return abs(bound(claim) - value) <= _CLOSE * value


def _percentile(samples: list[int], share: int) -> Fraction:
    ordered = sorted(samples)
    below, beyond = divmod(Fraction(share * (len(ordered) - 1), 100), 1)
    return ordered[below] + beyond * (ordered[below + bool(beyond)] - ordered[below])


def _quantiles(timing: Json, log: Log) -> dict[str, Fraction]:
    samples = [*itertools.chain(*timing["blocks"])]
    if len(timing["blocks"]) != _BLOCKS or not all(type(s) is int and s > 0 for s in samples):
        raise ValueError("a timing's samples are not five blocks of nanoseconds")
    found = {name: _percentile(samples, share) for name, share in _PERCENTILES.items()}
    for name, value in found.items():
        log.require(_agrees(timing[name], value), f"a timing's {name} is not its samples'")
    return found


def _resampled(control: Json, ours: Json) -> tuple[Fraction, Fraction]:
    """The interval. Draws that differ only in their order are counted together."""
    draws = itertools.product(range(_BLOCKS), repeat=_BLOCKS)
    ratios = []
    for draw, count in collections.Counter(tuple(sorted(draw)) for draw in draws).items():
        top, bottom = (
            Fraction(statistics.median(s for n in draw for s in timing["blocks"][n]))
            for timing in (control, ours)
        )
        ratios.append((top / bottom, count))
    ordered = [ratio for ratio, count in sorted(ratios) for _ in range(count)]
    return ordered[len(ordered) // 40], ordered[-1 - len(ordered) // 40]


def _beats(ours: Json, control: Json) -> bool:
    """In accuracy."""
    each = zip(ours["errors"], control["errors"], strict=True)
    pairs = [(a[name], b[name]) for a, b in each for name in ("frobenius", "max_abs")]
    no_worse = all(bound(a[0]) <= bound(b[1]) for a, b in pairs)
    return no_worse and any(bound(a[1]) < bound(b[0]) for a, b in pairs)


def _run(report: Json, run: Json, log: Log) -> None:
    rows = run["rows"]
    timed = [run["candidates"][row["candidate"]] for row in rows]
    found = [{name: _quantiles(t, log) for name, t in row["timings"].items()} for row in rows]
    controls = [n for n, candidate in enumerate(timed) if candidate["role"] == "control"]
    least = _quantiles(run["copy"], log)["median"] * report["least_bytes"] / report["copy_bytes"]
    _choices(run["candidates"], timed, log)
    for pair in run.get("pairs", []):
        median = statistics.median(pair["differences"])
        log.require(pair["median"] == median, "a paired difference is not its samples'")
    for row, candidate, own in zip(rows, timed, found, strict=True):
        medians = [_percentile(block, 50) for block in row["timings"][_MAIN]["blocks"]]
        log.require(
            _agrees(row["drift"], max(medians) / min(medians)), "a drift is not its samples'"
        )
        share = least / own[_MAIN]["median"]
        log.require(
            _agrees(row["bandwidth_share"], share), "a share of the bandwidth is not its own"
        )
        contested = {name for name in own for n in controls if name in found[n]}
        log.require(row["speedups"].keys() == contested, "a speed-up is missing")
        gates = None
        for name, claim in row["speedups"].items():
            time, best = min((found[n][name]["median"], n) for n in controls if name in found[n])
            low, high = _resampled(rows[best]["timings"][name], row["timings"][name])
            due = {"median": time / own[name]["median"], "low": low, "high": high}
            holds = claim["control"] == best and all(_agrees(claim[k], v) for k, v in due.items())
            log.require(holds, "a speed-up is not that over the fastest control")
            if name == _MAIN and candidate["role"] == "kernel":
                gates = {
                    "median": 10 * own[name]["median"] <= 9 * time,
                    "interval": low > 1,
                    "p95": row["timings"][name]["p95"] <= rows[best]["timings"][name]["p95"],
                    "accuracy": _beats(candidate, timed[best]),
                }
        log.require(row["gates"] == gates, "a gate's outcome does not follow from the samples")


def _choices(candidates: Json, timed: Json, log: Log) -> None:
    """Each kernel and kind of launch that passed has one row: that of its best pilot."""
    best: dict[tuple[str, str], Json] = {}
    piloted = [candidate for candidate in candidates if candidate["pilot"]]
    for candidate in sorted(piloted, key=lambda candidate: _percentile(candidate["pilot"], 50)):
        best.setdefault((candidate["kernel"], candidate["launch"]), candidate)
    due = [
        c for c in best.values() if c["verdict"] == "pass" or c["role"] in ("proof", "bandwidth")
    ]
    holds = len(due) == len(timed) and all(candidate in timed for candidate in due)
    log.require(holds, "the timed configurations are not those that passed, with the best pilots")
