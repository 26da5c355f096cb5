"""The truth and the allowance of a series' witnessed rows."""

import decimal
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction

from verify.replay.elements import Recomputed
from verify.replay.filter.cone import Cone, Vector, times_coefficient
from verify.replay.filter.exact import UPWARD, Coefficients, as_decimal, decimals, signed
from verify.replay.filter.series_plan import SeriesRegion
from verify.replay.filter.tails import published_span, read_sizes
from verify.replay.intervals import INF, TINY_SLACK, ZERO, Interval, bound, bounds, rational
from verify.replay.log import Json
from verify.replay.shapes import SERIES_DIGITS

_OWN_ROUNDINGS = Fraction(1, 2**22)  # Of the prover's sum in absolute values.
_KEPT_DIGITS = 95
_MOST_DIGITS = 5 * SERIES_DIGITS  # The prover estimates them in another norm.

Links = list[list[tuple[int, Decimal]]]  # For each node, the sources and weights of S.


def is_foreign_function(certificate: Json) -> bool:
    """Whether this is a user's result for exp or a resolvent, by any algorithm."""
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
        limit = (output.norm_allowance or Interval(ZERO, INF)).padded(ZERO, TINY_SLACK)
        tail, under = (published_span(totals[name]) for name in ("truncation", "underflow"))
        rest = Interval(*(x * (t + u) for x, t, u in zip(size, tail, under, strict=True)))
        for place, row in enumerate(rows):
            node = place * len(outputs) + part
            truth = cone.witnessed(truths[node])
            output.truth[row] = [Interval(y.low - beyond, y.high + beyond) for y in truth]
            output.allowance[row] = [limit] * len(truth)
            if magnitudes and size.low:
                sizes = (bound(growth) * bound(m) for m in cone.witnessed(magnitudes[node]))
                own = (Interval(m + rest.low, m + rest.high) for m in sizes)
                own = (interval.padded(_OWN_ROUNDINGS, TINY_SLACK) for interval in own)
                output.allowance[row] = [Interval(*map(min, interval, limit)) for interval in own]


def _clenshaw(
    cone: Cone,
    polynomial: Coefficients,
    links: Links,
    back: Decimal,
    term: Callable[[int], Callable[[Vector], Vector]],
) -> list[Vector]:
    state: list[Vector] = []
    older, zeros = state, [Decimal(0)] * polynomial.channels_from(cone.channels)
    for k in range(polynomial.degree, -1, -1):
        fresh, out = term(k), []
        for index in range(cone.ends[k + 1]):
            total = zeros
            for source, weight in links[index] if state else ():
                total = [t + weight * y for t, y in zip(total, state[source])]  # noqa: B905
            own = zeros if index % cone.parts else fresh(cone.x[index // cone.parts])
            each = zip(total, older[index] if older else zeros, own, strict=True)
            out.append([(t + t if k else t) + back * o + f for t, o, f in each])
        older, state = state, out
    return state


def series_truth(
    settings: Json,
    witness: Json,
    rows: list[int],
    theta: Fraction,
    polynomial: Coefficients,
    region: SeriesRegion,
) -> tuple[Cone, list[list[Interval]]]:
    """Enclose the truth of the cone's nearest nodes.

    No state of the sum in absolute values exceeds max |X| sum |C_k| g^degree, where g is what one
    step can gain. The precision is raised by that power, and n roundings cost 2 n u of it.
    """
    degree, cone = polynomial.degree, Cone(settings, witness, rows, theta, polynomial.degree)
    with decimal.localcontext(UPWARD):
        longest = max(sum((link[2] for link in node.links), Decimal(0)) for node in cone.nodes)
        step = (longest + as_decimal(abs(region.centre))) * as_decimal(2 / region.scale)
        more = (max(step + as_decimal(abs(region.delta)), Decimal(1)) ** degree).adjusted() + 1
    if more > _MOST_DIGITS:
        raise ValueError("the witness asks for more digits than any that verify writes")
    cone.require_affordable(polynomial, 0, 1 + more / 1000)
    context = decimals(_KEPT_DIGITS + more, decimal.ROUND_HALF_EVEN)
    if cone.parts == 2:
        cone = Cone(settings, witness, rows, theta, degree, context)
    with decimal.localcontext(context):
        inverse, shift = as_decimal(1 / region.scale), as_decimal(-region.centre / region.scale)
        links = [[(link[0], link[1] * inverse) for link in node.links] for node in cone.nodes]
        if shift:
            links = [[*own, (index, shift)] for index, own in enumerate(links)]
        back = as_decimal(-region.delta)
        centres = _clenshaw(
            cone, polynomial, links, back, lambda k: times_coefficient(polynomial, k, Decimal)
        )

    each = zip(polynomial.numerators, polynomial.denominators, strict=True)
    with decimal.localcontext(UPWARD):
        total = sum(
            Decimal(max(sum(map(abs, row)) for row in top)) / bottom for top, bottom in each
        )
        size = bound(total * max(abs(x) for row in cone.x for x in row))
    roundings = (degree + 1) * (max(map(len, links)) + polynomial.width + 12)
    error = 2 * roundings * size / 10 ** (_KEPT_DIGITS - 1)
    return cone, [[Interval(y - error, y + error) for y in map(signed, row)] for row in centres]


def series_magnitudes(
    cone: Cone, polynomial: Coefficients, region: SeriesRegion, numbers: list[Decimal]
) -> list[Vector]:
    """Sum in absolute values. `numbers` raise each coefficient, each entry and the diagonal."""
    lifted, raised, diagonal = numbers
    with decimal.localcontext(UPWARD):
        inverse, links = as_decimal(1 / region.scale), []
        for index, node in enumerate(cone.nodes):
            first = index - index % cone.parts
            places = [first, *(link[0] for link in cone.nodes[first].links)]
            raises = [(at + part, raised) for at in places for part in range(index - first + 1)]
            links.append([(link[0], link[2] * inverse) for link in node.links])
            links[-1] += [*raises, (index, diagonal)]

        def term(k: int) -> Callable[[Vector], Vector]:
            bottom = polynomial.denominators[k]
            times = times_coefficient(polynomial, k, lambda n: abs(n) + lifted * bottom)
            return lambda x: times(list(map(abs, x)))

        return _clenshaw(cone, polynomial, links, Decimal(1), term)
