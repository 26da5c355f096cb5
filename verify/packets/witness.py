"""What a replay needs beside a certificate: some rows of each output, and the sums over all."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from verify.arithmetic.outward import Interval
from verify.arrays import Floats, host
from verify.cases import Case
from verify.certificate import FORMAT, Output
from verify.judge.outputs import Finding
from verify.protocol import Reference
from verify.replay.shapes import WITNESSED_ELEMENTS

_BLOCKS = 256

Table = dict[str, Any]


class _Call(NamedTuple):
    rows: list[int]  # The most wanted first.
    outputs: list[Table]


class Witness:
    """Looks on while a case is judged."""

    def __init__(self, case: Case) -> None:
        self._case, self._calls = case, list[_Call]()

    def __call__(self, findings: Sequence[Finding], records: Sequence[Output]) -> None:
        problem = self._case.problem
        height, width = problem.input.shape
        room = WITNESSED_ELEMENTS // (width * len(problem.labels()))
        extremes = _unique(index // width for f in findings for index in f.tally.extremes())
        audited = (row for record in records if record.audit for row in record.audit.rows)
        wanted = _unique([*extremes, *audited, *range(height if height <= room else 0)])
        facts = {"extremes": len(extremes) <= room, "capped": len(wanted) > room}
        rows = wanted[:room]
        self._calls.append(_Call(rows, [_output(f, sorted(rows)) | facts for f in findings]))

    def table(self, faults: list[str]) -> Table:
        outputs = [output for call in self._calls for output in call.outputs]
        about = problem_table(self._case, [call.rows for call in self._calls])
        return {"format": FORMAT, "faults": faults, **about, "outputs": outputs}


def problem_table(case: Case, wanted: list[list[int]]) -> Table:
    """The part that no kernel's output enters. `wanted` has rows for each truth, or is empty."""
    problem = case.problem
    evidence, needed = case.plan().evidence(wanted)
    rows = sorted({*needed, *(row for call in wanted for row in call)})
    return {
        "accept": case.accept.table() if case.accept else None,
        "wanted": wanted,
        "input_norm": _text(problem.input_norm),
        "input": dict(zip(map(str, rows), problem.input[rows].tolist(), strict=True)),
        "evidence": evidence,
    }


def reference_table(reference: Reference, rows: list[int]) -> Table:
    high, low, radius, scale = reference.balls
    planes = {"high": high, "low": low, "radius": radius, "allowance": reference.allowance}
    found = {name: _rows(plane, rows) for name, plane in planes.items()}
    return {"rows": rows, "scale": scale, "norm_allowance": str(reference.norm_allowance), **found}


def _output(finding: Finding, rows: list[int]) -> Table:
    tally = finding.tally
    sums = ("error_squares", "truth_squares", "blind_squares", "allowance_squares", "largest_truth")
    return {
        **reference_table(finding.reference, rows),
        "values": _rows(finding.result.values, rows),
        **{name: _text(getattr(tally, name)) for name in sums},
        "nearest": tally.nearest,
        "error_shares": _error_shares(finding),
    }


def _error_shares(finding: Finding) -> list[float]:
    """Estimates of the share of the squared error in each block of elements, for the gate."""
    balls, largest = finding.reference.balls, float(finding.tally.max_abs.high)
    values, high, low = (a.reshape(-1) for a in (finding.result.values, balls.high, balls.low))
    count, squares = min(values.size, _BLOCKS), []
    with np.errstate(all="ignore"):
        for block in range(count):
            part = slice(values.size * block // count, values.size * (block + 1) // count)
            leading, rest = (np.ldexp(words[part], -balls.scale) for words in (high, low))
            squares.append(float(np.square((values[part] - leading - rest) / largest).sum()))
    total = sum(squares)
    return [round(square / total, 10) for square in squares] if 0 < total < math.inf else []


def _rows(plane: Floats, rows: list[int]) -> list[list[float | str]]:
    listed = host(plane[np.array(rows, np.intp)]).tolist()
    return [[x if math.isfinite(x) else str(x) for x in row] for row in listed]


def _text(interval: Interval) -> list[str]:
    return [str(end) for end in interval]


def _unique(rows: Iterable[int]) -> list[int]:
    return list(dict.fromkeys(rows))
