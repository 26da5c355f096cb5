"""What a replay needs beside a certificate: some rows of each output, and the sums over all."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from verify import limits
from verify.checking.case import Case
from verify.checking.certificate import FORMAT, Output
from verify.checking.judge.audited import sample_columns
from verify.checking.judge.outputs import Finding
from verify.checking.protocol.truth import ReferenceOutput
from verify.numerics.arrays import Floats, host
from verify.numerics.outward import Interval
from verify.replay.shapes import WHOLE_ELEMENTS, WITNESSED_ELEMENTS

_BLOCKS = 256

Table = dict[str, Any]


class _Call(NamedTuple):
    wanted: list[int]  # As `Plan.evidence` takes them.
    outputs: list[Table]


class Witness:
    """Collects its rows while a case is judged, since the references are freed afterwards."""

    def __init__(self, case: Case) -> None:
        self._case, self._calls = case, list[_Call]()
        self._columns: list[int] | None = None  # A sample, if an aligned input's rows are wide.

    def __call__(self, findings: Sequence[Finding], records: Sequence[Output]) -> None:
        problem = self._case.problem
        (height, width), count, columns = records[0].matrix, len(problem.outputs), None
        places = [n for f in findings for n in f.row_stats.clash(width)]
        places += [n for f in findings for n in f.tally.extremes()]
        audits = [record.audit for record in records if record.audit]
        is_whole = sum(math.prod(output.shape) for output in problem.outputs) <= WHOLE_ELEMENTS
        if width > limits.UNSAMPLED_COLUMNS and not is_whole:
            sampled = [column for audit in audits for column in audit.columns or ()]
            if problem.aligned_input is not None:  # They cost a replay nothing more.
                sampled += sample_columns(width, []).tolist()
            columns = sorted({*(index % width for index in places), *sampled})
        most_rows = WITNESSED_ELEMENTS // (len(columns or range(width)) * count)
        extremes = _unique(index // width for index in places)
        rest = range(height) if is_whole else problem.notable_rows()
        wanted = _unique([*extremes, *(row for audit in audits for row in audit.rows), *rest])
        facts: Table = {"extremes": len(extremes) <= most_rows, "capped": len(wanted) > most_rows}
        if problem.aligned_input is not None:
            self._columns = columns
        elif columns:
            facts["columns"] = columns
        rows = wanted[:most_rows]
        outputs = [_output(f, sorted(rows), columns) | facts for f in findings]
        if problem.aligned_input is None:
            flats = [row * width + column for row in rows for column in columns or range(width)]
            rows = _unique([*(index for index in places if index // width in rows), *flats])
        self._calls.append(_Call(rows, outputs))

    @property
    def outputs(self) -> list[Table]:
        return [output for call in self._calls for output in call.outputs]

    def table(self, faults: list[str]) -> Table:
        about = problem_table(self._case, [call.wanted for call in self._calls], self._columns)
        return {"format": FORMAT, "faults": faults, **about, "outputs": self.outputs}


def problem_table(case: Case, wanted: list[list[int]], columns: list[int] | None) -> Table:
    """The part that no kernel's output enters. `wanted` is as `Plan.evidence` takes it."""
    problem = case.problem
    evidence, needed = case.plan().evidence(wanted)
    table: Table = {
        "accept": case.accept_table(),
        "wanted": wanted,
        **({"columns": columns} if columns else {}),
        "input_norm": _text(problem.input_norm),
        "evidence": evidence,
    }
    if (x := problem.aligned_input) is not None:
        rows = sorted({*needed, *(row for call in wanted for row in call)})
        held = _rows(x, rows, None if problem.has_own_columns else columns)
        table["input"] = dict(zip(map(str, rows), held, strict=True))
    return table


def reference_table(
    reference: ReferenceOutput, rows: list[int], columns: list[int] | None
) -> Table:
    high, low, radius, scale = reference.balls
    planes = {"high": high, "low": low, "radius": radius, "allowance": reference.allowance}
    planes |= {"outer": reference.any_order.outer} if reference.any_order else {}
    planes |= {} if reference.unshared is None else {"unshared": reference.unshared}
    found = {name: _rows(plane, rows, columns) for name, plane in planes.items()}
    return {"rows": rows, "scale": scale, "norm_allowance": str(reference.norm_allowance), **found}


def _output(finding: Finding, rows: list[int], columns: list[int] | None) -> Table:
    tally = finding.tally
    sums = ("error_squares", "truth_squares", "blind_squares", "allowance_squares", "largest_truth")
    return {
        **reference_table(finding.reference, rows, columns),
        "values": _rows(finding.result.values, rows, columns),
        **{name: _text(getattr(tally, name)) for name in sums},
        "nearest": tally.nearest,
        "error_shares": _error_shares(finding),
        **({"steps": finding.steps} if finding.steps else {}),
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


def _rows(plane: Floats, rows: list[int], columns: list[int] | None) -> list[list[float | str]]:
    listed = host(plane[np.array(rows, np.intp)])[:, columns or slice(None)].tolist()
    return [[x if math.isfinite(x) else str(x) for x in row] for row in listed]


def _text(interval: Interval) -> list[str]:
    return [str(end) for end in interval]


def _unique(rows: Iterable[int]) -> list[int]:
    return list(dict.fromkeys(rows))
