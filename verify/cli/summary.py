"""A certificate on one screen. Bounds are rounded outward."""

import math
import textwrap
from typing import Any

from verify.certificate import Audit, Certificate, Output
from verify.protocol import Label, Plan, Problem
from verify.text import columns, counted, upper

_WIDTH = 100
_MOST_OUTPUTS = 6
_SEVERITY = ("pass", "undecided", "fail")


def lines(problem: Problem, plan: Plan, certificate: Certificate[Any]) -> list[str]:
    where = f"{certificate.backend} ({certificate.provenance.device})"
    ran = (
        f"{certificate.kernel} on" if certificate.kernel else "no kernel: saved output, enclosed on"
    )
    head = [
        *textwrap.wrap(f"{certificate.verdict.upper()}: {certificate.reason}", _WIDTH),
        "",
        _fact("case", f"{certificate.case}: {problem.describe()}"),
        _fact("ran", f"{ran} {where}"),
        _fact("plan", plan.headline()),
    ]
    outputs = certificate.outputs
    if not outputs:
        return head
    ranked = sorted(outputs, key=_badness, reverse=True)
    shown = [output for output in outputs if any(output is o for o in ranked[:_MOST_OUTPUTS])]
    table = _table(shown, with_theta=len(outputs) > 1)
    if hidden := len(outputs) - len(shown):
        table.append(f"and {counted(hidden, 'output')} no worse than these: see --json")
    return [*head, "", *table, "", *_details(ranked[0], named=len(outputs) > 1)]


def _fact(name: str, text: str) -> str:
    return f"{name:<10}{text}"


def _badness(output: Output) -> tuple[int, float]:
    ratio = output.error_over_allowance[1]
    return _SEVERITY.index(output.verdict), math.inf if ratio is None else ratio


def _table(outputs: list[Output], with_theta: bool) -> list[str]:
    rows = [
        [
            "output",
            "theta",
            "verdict",
            "error/allowance",
            "error/|X|",
            "allowed",
            "max ulp",
            "nearest",
        ]
    ]
    rows += [
        [
            output.name,
            output.theta,
            output.verdict,
            upper(output.error_over_allowance[1]),
            upper(output.frobenius[1]),
            upper(output.frobenius_allowance),
            upper(output.max_ulp[1]),
            f"{math.floor(1000 * output.correctly_rounded) / 10}%",
        ]
        for output in outputs
    ]
    return columns([row if with_theta else [row[0], *row[2:]] for row in rows])


def _details(output: Output, named: bool) -> list[str]:
    worst = output.worst
    place = f"row {worst.row}, column {worst.column}"
    if named:
        place = f"{Label(output.name, output.theta)}, {place}"
    value, truth = ("not finite" if v is None else repr(v) for v in (worst.value, worst.truth))
    found = [
        _fact("worst", place),
        _fact("", f"output {value}, truth {truth}, allowance {upper(worst.allowance)}"),
    ]
    if output.audit is None:
        return [*found, _fact("audit", "not run, because of the overflow")]
    found += _audit(output.audit)
    if output.baseline_difference is not None:
        difference = f"{output.baseline_difference:.2e} |X| (an estimate)"
        found.append(_fact("baseline", f"plain FP64 at full degree differs by {difference}"))
    return found


def _audit(audit: Audit) -> list[str]:
    error, floor = audit.frobenius[1], audit.floor.frobenius
    cone = "whole cones" if audit.cone.complete else f"cones cut at depth {audit.cone.depth}"
    rows = f"{counted(len(audit.rows), 'row')} in Arb, {audit.mpmath_rows:,} in mpmath"
    return [
        _fact("audit", f"{rows}: they agree with the enclosure ({cone}, {audit.proved_bits} bits)"),
        _fact("floor", f"error/|X| there is {upper(error)}; correct rounding gives {upper(floor)}"),
    ]
