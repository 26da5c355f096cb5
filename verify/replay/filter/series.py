"""The truth and the allowance of a series' witnessed rows."""

from fractions import Fraction

from verify.replay.cells import Recomputed
from verify.replay.filter.exact import Coefficients
from verify.replay.filter.series_plan import SeriesRegion
from verify.replay.filter.series_rows import series_magnitudes, series_truth
from verify.replay.filter.tails import published_span, read_sizes
from verify.replay.log import Json
from verify.replay.spans import BEYOND, DUST, NOTHING, Span, bound, bounds, rational

_OWN_ROUNDINGS = Fraction(1, 2**22)  # Of the prover's sum in absolute values.


def is_foreign_function(certificate: Json) -> bool:
    """Such a result has no allowance."""
    is_external = certificate["function"] or not certificate["kernel"]
    return bool(is_external and "function" in certificate["settings"])


def recompute_series(
    certificate: Json,
    witness: Json,
    call: int,
    polynomial: Coefficients,
    region: SeriesRegion,
    outputs: list[Recomputed],
) -> None:
    """Fills the outputs of one theta."""
    plan, settings, evidence = certificate["plan"], certificate["settings"], witness["evidence"]
    if not (rows := evidence["rows"][call]):
        return
    theta, size = rational(settings["theta"].split()[call]), bounds(witness["input_norm"])
    cone, truths = series_truth(settings, witness, rows, theta, polynomial, region)
    growth, *numbers = read_sizes(evidence["by_element"] or ["0"])
    magnitudes = series_magnitudes(cone, polynomial, region, numbers) if numbers else None

    for part, (output, totals) in enumerate(zip(outputs, (plan, plan["derivative"]), strict=False)):
        beyond = bound(evidence["remainder"][part]) * bound(region.kappa) * size.high
        limit = (output.norm_allowance or Span(NOTHING, BEYOND)).padded(NOTHING, DUST)
        tail, under = (published_span(totals[name]) for name in ("truncation", "underflow"))
        rest = Span(*(x * (t + u) for x, t, u in zip(size, tail, under, strict=True)))
        for place, row in enumerate(rows):
            node = place * len(outputs) + part
            output.truth[row] = [Span(y.low - beyond, y.high + beyond) for y in truths[node]]
            output.allowance[row] = [limit] * cone.channels
            if magnitudes and size.low:
                sizes = (bound(growth) * bound(m) for m in magnitudes[node])
                own = (
                    Span(m + rest.low, m + rest.high).padded(_OWN_ROUNDINGS, DUST) for m in sizes
                )
                output.allowance[row] = [Span(*map(min, span, limit)) for span in own]
