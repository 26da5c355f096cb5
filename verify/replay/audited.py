"""The figures of an output's audited rows."""

from verify.replay.cells import Cell, Measure, Subject, View, gathered
from verify.replay.spans import (
    BEYOND,
    NOTHING,
    SUMMED,
    Span,
    is_enclosure,
    is_upper,
    span_max,
    span_sum,
)
from verify.replay.sums import input_squares


def recheck_audit(subject: Subject, cells: list[Cell]) -> None:
    claims = subject.claims["audit"]
    rows, columns = set(claims["rows"]), set(claims.get("columns") or range(subject.width))
    subject.agrees(
        claims["rows"] == sorted(rows)
        and columns <= set(subject.columns)
        and (claims["bits"] == [256, 384] or (not claims["bits"] and subject.input is None))
        and 0 <= claims["proved_bits"] <= 384
        and 0 <= claims["window_difference"] <= 1e-65
        and 0 <= claims["mpmath_rows"] <= len(rows)
        and (claims["cone"] is None or claims["cone"]["levels"][0] == len(rows)),
        "audit",
    )
    if not rows <= set(subject.rows):
        subject.agrees(subject.shown["capped"], "audit.rows")
        subject.leave("the audit's figures, whose rows the witness has no room for")
        return

    def floor(_: Cell, view: View) -> Span:
        """The distance to the grid moves no faster than the truth."""
        low, high = view.truth
        miss = subject.grid.miss((low + high) / 2)
        return Span(max(miss - (high - low), NOTHING), miss + 2 * (high - low))

    audited = [cell for cell in cells if cell.row in rows and cell.column in columns]
    size = (
        subject.input_norm
        if subject.input is None
        else input_squares(subject, rows, columns).root()
    )

    def figures(measure: Measure) -> dict[str, tuple[Span, Span]]:
        squares = gathered(audited, span_sum, lambda cell, view: measure(cell, view).squared())
        found = {
            "frobenius": [span.root().over(size) for span in squares],
            "max_abs": list(gathered(audited, span_max, measure)),
        }
        wider = subject.claims["refined_rows"] and Span(NOTHING, BEYOND)  # As the audit saw them.
        return {
            field: (Span(min(sharp.low, BEYOND), sharp.high), wider or loose)
            for field, (sharp, loose) in found.items()
        }

    for field, due in figures(lambda _, view: view.error).items():
        subject.agrees(is_enclosure(claims[field], *due, SUMMED), f"audit.{field}")
    for field, due in figures(floor).items():
        subject.agrees(is_upper(claims["floor"][field], *due, SUMMED), f"audit.floor.{field}")
