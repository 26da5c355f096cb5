"""Rechecks a softmax's certificate against its witness."""

import decimal
import math
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

from verify.replay.elements import Recomputed
from verify.replay.intervals import INF, SUMMED, TWO, ZERO, Interval, point, rational
from verify.replay.log import Json, Log
from verify.replay.rowwise.rows import stored_step, sum_depths, whole_rows
from verify.replay.softmax.allowance import SoftmaxBound, SoftmaxRow
from verify.replay.softmax.decay import ROW_CONTEXT, decay
from verify.replay.softmax.ratios import recheck_ratios

# Each operation of `decimal` errs by at most 5e-44, and `decay` by 1e-42. A sum has at most 2^17
# terms, and an argument is at most 1,100 in size, so a result errs by under 1e-34.
_RELATIVE_ERROR = Fraction(1, 10**34)
_FARTHEST, _NEGLIGIBLE = 1100, TWO**-1500
_ONLY_BOUNDED = (
    "what a softmax's allowance grants for its arguments' errors and for underflow, which is only "
    "bounded, and not even that where it is a third of the truth or more"
)


class _TrueRow(NamedTuple):
    truth: list[Interval]
    distances: list[Interval]
    scale: Interval
    denominator: Interval


def recheck_softmax(certificate: Json, witness: Json, log: Log) -> list[Recomputed]:
    settings, evidence = certificate["settings"], witness["evidence"]
    orders, is_rms = _softmax_orders(certificate, log), certificate["operation"] == "rms-softmax"
    log.require(is_rms == ("epsilon" in settings), "epsilon is not its operation's")
    log.leave("the tiles, which change no bound")
    columns = witness.get("columns") or list(range(int(settings["columns"])))
    planes: list[dict[int, list[Interval]]] = [{} for _ in orders]
    unshared: dict[int, list[Interval]] = {}
    outer = planes[1] if len(orders) > 1 else None
    found = Recomputed({}, planes[0], {}, point(INF), outer, True, None if is_rms else unshared)
    widest = INF if certificate["format"] == 1 else Fraction(1, 3)
    is_stored = evidence["type"] == settings["storage"]
    for row, x in whole_rows(certificate, witness, log).items():
        true = _true_row(x, columns, rational(settings["epsilon"]) if is_rms else None)
        figures = SoftmaxRow(true.scale.high, Fraction(max(x)), true.denominator.low)
        found.truth[row] = true.truth
        for plane, order in zip(planes, orders, strict=True):
            bound = SoftmaxBound(settings, is_stored, figures, order, widest)
            plane[row], unshared[row] = [], []
            for size, distance in zip(true.truth, true.distances, strict=True):
                whole, own = bound.at(size, distance)
                step = stored_step(whole, size, settings)
                for target, interval in ((plane, whole), (unshared, own)):
                    most = (interval.high + step.high) * (1 + SUMMED)
                    target[row].append(Interval(min(interval.low + step.low, INF), most))
            if plane is planes[0]:
                is_bounded = all(interval.high < TWO**500 for interval in plane[row])
                found.peak[row] = Fraction(1) if is_bounded else INF
    for row in witness["outputs"][0]["rows"] if witness["outputs"] and not found.truth else ():
        recheck_ratios(witness, row, is_rms, log)
    return [found._replace(only_bounded=_ONLY_BOUNDED)]


def _softmax_orders(certificate: Json, log: Log) -> list[tuple[int, int]]:
    """The depth and rescales within which an error passes; and any others, past which it fails."""
    (passing, outer), plan = sum_depths(certificate, log), certificate["plan"]
    deepest, declared = passing if outer is None else outer, certificate["settings"]["rescales"]
    fewest, most = (1, deepest + 64) if declared == "undeclared" else (int(declared),) * 2
    stated = plan["rescales"], plan["outer_rescales"]
    expected = fewest, None if most == fewest else most
    log.require(stated == expected, "the plan's rescales are not the case's")
    return list(dict.fromkeys([(passing, fewest), (deepest, most)]))


def _true_row(x: list[float], columns: list[int], epsilon: Fraction | None) -> _TrueRow:
    def around(number: Decimal) -> Interval:
        return point(Fraction(number)).padded(_RELATIVE_ERROR)

    with decimal.localcontext(ROW_CONTEXT):
        numbers, scale = list(map(Decimal, x)), Decimal(1)
        if epsilon:
            mean = sum((number * number for number in numbers), Decimal(0)) / len(x)
            scale = 1 / (mean + Decimal(epsilon.numerator) / epsilon.denominator).sqrt()
        top, far = max(numbers), Decimal(_FARTHEST)
        distances = [min((top - number) * scale, far) for number in numbers]
        terms = [decay(distance) if distance < far else Decimal(0) for distance in distances]
        total = sum(terms, Decimal(0))
        negligible = {
            j: Interval(ZERO, ZERO if x[j] == -math.inf else _NEGLIGIBLE) for j in columns
        }
        truth = [around(terms[j] / total) if terms[j] else negligible[j] for j in columns]
        shown = [around(distances[j]) for j in columns]
        return _TrueRow(truth, shown, around(scale), around(total))
