"""The figures of an output's audited rows."""

from verify.replay.elements import Element, ErrorBounds, Measure, WitnessedOutput, gathered
from verify.replay.intervals import (
    INF,
    SUMMED,
    ZERO,
    Interval,
    interval_max,
    interval_sum,
    is_enclosure,
    is_upper,
)
from verify.replay.sums import input_squares


def recheck_audit(subject: WitnessedOutput, elements: list[Element]) -> None:
    claims = subject.claims["audit"]
    rows, columns = set(claims["rows"]), set(claims.get("columns") or range(subject.width))
    subject.agrees(
        claims["rows"] == sorted(rows)
        and columns <= set(subject.columns)
        and claims["bits"] in ([[384]] if claims.get("whole_graph") else [[256, 384], []])
        and 0 <= claims["proved_bits"] <= 384
        # A graph's cones may be cut, or meet a comparison that no precision settles.
        and 0 <= claims["window_difference"] <= (1 if subject.is_graph else 1e-65)
        and 0 <= claims["mpmath_rows"] <= len(rows)
        and (claims["cone"] is None or claims["cone"]["levels"][0] == len(rows)),
        "audit",
    )
    if not rows <= set(subject.rows):
        subject.agrees(subject.shown["capped"], "audit.rows")
        subject.leave("the audit's figures, whose rows do not fit in the witness")
        return

    def floor(_: Element, view: ErrorBounds) -> Interval:
        """The distance to the format's numbers moves no faster than the truth."""
        low, high = view.truth
        miss = subject.kind.miss((low + high) / 2)
        return Interval(max(miss - (high - low), ZERO), miss + 2 * (high - low))

    audited = [element for element in elements if element.row in rows and element.column in columns]
    size = (
        subject.input_norm
        if subject.input is None
        else input_squares(subject, rows, columns).root()
    )

    def figures(measure: Measure) -> dict[str, tuple[Interval, Interval]]:
        squares = gathered(
            audited, interval_sum, lambda element, view: measure(element, view).squared()
        )
        found = {
            "frobenius": [interval.root().over(size) for interval in squares],
            "max_abs": list(gathered(audited, interval_max, measure)),
        }
        wider = subject.claims["refined_rows"] and Interval(ZERO, INF)  # As the audit saw them.
        return {
            field: (Interval(min(sharp.low, INF), sharp.high), wider or loose)
            for field, (sharp, loose) in found.items()
        }

    for field, due in figures(lambda _, view: view.error).items():
        subject.agrees(is_enclosure(claims[field], *due, SUMMED), f"audit.{field}")
    for field, due in figures(floor).items():
        subject.agrees(is_upper(claims["floor"][field], *due, SUMMED), f"audit.floor.{field}")
