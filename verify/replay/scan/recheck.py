"""Rechecks a scan's certificate against its witness."""

import itertools
import math
from fractions import Fraction

from verify.replay.elements import Recomputed
from verify.replay.formats import FORMATS, Format
from verify.replay.intervals import INF, SUMMED, TINY_SLACK, ZERO, Interval, point
from verify.replay.log import Json, Log
from verify.replay.rowwise.rows import gamma_bounds, stored_step, sum_depths, whole_rows
from verify.replay.scan.choice import recheck_choice


def recheck_scan(certificate: Json, witness: Json, log: Log) -> list[Recomputed]:
    settings, (passing, outer) = certificate["settings"], sum_depths(certificate, log)
    recheck_choice(certificate, witness["evidence"]["model"], log)
    columns = witness.get("columns") or list(range(int(settings["columns"])))
    bounds_of = _ScanBounds(settings)
    found = Recomputed({}, {}, {}, point(INF), None if outer is None else {})
    for row, x in whole_rows(certificate, witness, log).items():
        moves = bounds_of.moves(x, FORMATS[witness["evidence"]["type"]])
        totals, (*masses, mass) = _running(x, columns), _running(list(map(abs, x)), [*columns, -1])
        sums = list(zip(columns, totals, masses, (moves[j] for j in columns), strict=True))
        found.truth[row] = list(map(point, totals))
        found.allowance[row] = [bounds_of.allowance(passing, *place) for place in sums]
        if found.outer is not None and outer is not None:
            found.outer[row] = [bounds_of.allowance(outer, *place) for place in sums]
        found.peak[row] = mass + bounds_of.allowance(len(x), len(x) - 1, mass, mass, moves[-1]).high
    left = "what a scan's allowance grants for underflow and a rounded input, which is only bounded"
    return [found._replace(only_bounded=left)]


def _running(x: list[float], columns: list[int]) -> list[Fraction]:
    """Exact sums up to these columns."""
    ratios = [number.as_integer_ratio() for number in x]
    common = max(bottom for _, bottom in ratios)
    sums = list(itertools.accumulate(top * (common // bottom) for top, bottom in ratios))
    return [Fraction(sums[j], common) for j in columns]


class _ScanBounds:
    """The formulas of docs/error-analysis/scan.md."""

    def __init__(self, settings: Json) -> None:
        self.storage, self.sums = FORMATS[settings["storage"]], FORMATS[settings["accumulate"]]
        self.flush: bool = settings["flush"] == "true"
        self.settings = settings
        self.gammas: dict[int, Interval] = {}

    def moves(self, x: list[float], given: Format) -> list[Fraction]:
        """Running sums of how far terms move before they are added."""
        kinds = list({self.storage, self.sums})
        if all(kind.contains(given) for kind in kinds) and not self.flush:
            return [ZERO] * len(x)
        relative = math.prod(1 + kind.unit for kind in kinds) - 1
        absolute = sum(kind.eta for kind in kinds)
        normal = max(kind.underflow(True) for kind in kinds) / 2 if self.flush else ZERO

        def move(size: Fraction) -> Fraction:
            is_rounded = any(not kind.contains(given) and kind.miss(size) for kind in kinds)
            rounding = relative * size + absolute if is_rounded else ZERO
            return max(rounding, size) if size < normal else rounding

        return list(itertools.accumulate(move(abs(Fraction(number))) for number in x))

    def allowance(
        self, depth: int, column: int, total: Fraction, mass: Fraction, moved: Fraction
    ) -> Interval:
        sums, count = self.sums, min(depth, column)
        if count not in self.gammas:
            self.gammas[count] = gamma_bounds(sums.unit, count)
        flushed = column * sums.underflow(True) / 2 if self.flush else ZERO
        lost, gamma = moved + flushed, self.gammas[count]
        least = flushed + gamma.low * (mass + flushed)  # A term may move by less than `moved` says.
        most = lost + (column + 1) * TINY_SLACK
        most = (most + gamma.high * (mass + most)) * (1 + SUMMED)
        step = stored_step(Interval(least, most), point(abs(total)), self.settings)
        return Interval(least + step.low, (most + step.high) * (1 + SUMMED) if step.high else most)
