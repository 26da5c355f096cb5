"""The truth and the allowance on a cone's rows.

docs/error-analysis/allowance.md has the recursions.
"""

import decimal
import functools
import itertools
import json
from decimal import Decimal
from fractions import Fraction
from operator import add
from typing import NamedTuple

from verify.replay.filter.cone import Cone, Vector, cone_levels, times_coefficient
from verify.replay.filter.exact import PRECISE, UPWARD, Coefficients, as_decimal, signed
from verify.replay.formats import FORMATS
from verify.replay.intervals import Interval, bound, rational
from verify.replay.log import Json

# The prover inflates each step by its own roundings. Over a witness's work they stay below this.
_INFLATION = Fraction(1, 2**22)
# By row and part: the truth, the allowance, and a bound on every number on the way.
Nodes = dict[tuple[int, int], tuple[list[Interval], list[Interval], Fraction]]


class _Sizes(NamedTuple):
    """Upper bounds, for each node."""

    magnitude: list[Vector]  # M
    reach: list[Vector]  # M + R, where R leaves out underflow.
    underflow: Vector  # One bound for all channels. It is above what the prover charges.


class Recursion:
    def __init__(self, cone: Cone, settings: Json, evidence: Json) -> None:
        self.cone, self.by_powers = cone, settings["order"] != "horner"
        self.storage = FORMATS[settings["storage"]]
        self.accumulate = FORMATS[settings["accumulate"]]
        self.stores = 7 if cone.parts == 2 else 3 if evidence["input_is_stored"] else 4
        flush, kinds = settings["flush"] == "true", (self.storage, self.accumulate)
        self.least = self.storage.underflow(flush) / 2
        self.peak = Decimal(0)  # Bounds every number that a correct kernel forms for these rows.
        with decimal.localcontext(UPWARD):
            step_unit = max(kind.underflow(flush) / kind.unit for kind in kinds)
            self.underflow_unit = as_decimal(step_unit * max(Fraction(1), bound(evidence["gain"])))

    def _cost(self, sums: int, stores: int) -> tuple[Decimal, Decimal]:
        """gamma, and a bound on the underflow of so many roundings, over `underflow_unit`."""
        extra = 0 if self.accumulate.contains(self.storage) else 2
        with decimal.localcontext(PRECISE):
            growth = (1 + as_decimal(self.accumulate.unit)) ** (sums + extra)
            if self.storage != self.accumulate:
                growth *= (1 + as_decimal(self.storage.unit)) ** stores
            return growth - 1, max(growth - 1, sums * as_decimal(self.storage.unit)) * growth

    def given(self) -> _Sizes:
        zeros = [Decimal(0)] * self.cone.channels
        x: list[Vector] = []
        for row in self.cone.x:
            x += [list(map(UPWARD.abs, row)), zeros][: self.cone.parts]
        return _Sizes(x, x, [self.cone.loss] * len(x))

    def sizes(
        self, polynomial: Coefficients, x: _Sizes, offset: int, degree: int
    ) -> tuple[_Sizes, list[Vector]]:
        """Bound one polynomial on the nodes within `offset` of the rows, and its dropped tail.

        A state is M, then M + R, which is (1 + g) (P (M + R) + |X| |C|^T), then the tail.
        Above `degree` the tail is M itself, and is left out.
        """
        q = polynomial.channels_from(len(x.magnitude[0]))
        width, loss = polynomial.width, self.cone.loss
        costs = {n: self._cost(n + width + 2, self.stores) for n in {n for n, _ in self.cone.nodes}}
        state: list[Vector] = []
        lost: Vector = []
        zeros, later = [Decimal(0)] * q, Decimal(0)
        with decimal.localcontext(UPWARD):
            growths = {n: 1 + g for n, (g, _) in costs.items()}
            tops = [max(reach) for reach in x.reach]
            for k in range(polynomial.degree, -1, -1):
                term = times_coefficient(polynomial, k, lambda n: Decimal(abs(n)))
                largest = max(abs(n) for row in polynomial.numerators[k] for n in row)
                row_sum = Decimal(width * largest) / polynomial.denominators[k]
                step_unit = self.underflow_unit * (1 + later if self.by_powers else 1)
                peaks = [max(lanes[q : 2 * q]) for lanes in state]
                if k == degree:
                    state = [lanes + lanes[:q] for lanes in state]
                out, lost_next = [], []
                nodes = self.cone.nodes[: self.cone.ends[k + offset + 1]]
                for index, (roundings, links) in enumerate(nodes):
                    fresh = term(x.magnitude[index]) if tops[index] else zeros
                    held = fresh if x.reach is x.magnitude else term(x.reach[index])
                    lanes = fresh + held if k > degree else fresh + held + zeros
                    under = x.underflow[index] * (row_sum + width * loss)
                    under += loss * (width * tops[index] + 2 * (len(links) + width + 2))
                    for source, _, envelope, entry_loss in links if state else ():
                        lanes = [t + envelope * y for t, y in zip(lanes, state[source])]  # noqa: B905
                        under += (envelope + entry_loss) * lost[source] + entry_loss * peaks[source]
                    growth = growths[roundings]
                    lanes[q : 2 * q] = [growth * y for y in lanes[q : 2 * q]]
                    out.append(lanes)
                    lost_next.append(growth * under + costs[roundings][1] * step_unit)
                state, lost, later = out, lost_next, later + 2 * row_sum
                self.peak = max(self.peak, max(map(max, state)) + max(lost))

            count = polynomial.degree + 1
            summed = charge = Decimal(0)
            if self.by_powers:  # Their final sum rounds too.
                summed, charge = self._cost(count * width + 2, count + 3)
            growth = 1 + summed
            reach = [[growth * y for y in lanes[q : 2 * q]] for lanes in state]
            lost = [growth * under + charge * self.underflow_unit + loss for under in lost]
            self.peak = max(self.peak * growth, max(map(max, reach)) + max(lost))
            if self.by_powers:
                step = max(growths[n] * sum(link[2] for link in ls) for n, ls in self.cone.nodes)
                size = max(tops) + max(x.underflow)
                self.peak = max(self.peak, size * max(step, Decimal(1)) ** polynomial.degree)
        return _Sizes([lanes[:q] for lanes in state], reach, lost), [s[2 * q :] for s in state]

    def evaluate(
        self,
        polynomial: Coefficients,
        stages: list[Coefficients],
        degree: int,
        dropped: list[Fraction],
    ) -> list[tuple[list[Interval], list[Interval]]]:
        """Truth and allowance for each nearest node. `dropped` bounds each part's tail in norm."""
        self.cone.require_affordable(polynomial, 0)
        centres, error = self.cone.centres(polynomial)
        whole, tails = self.sizes(polynomial, self.given(), 0, degree)
        staged, offset = self.given(), sum(stage.degree for stage in stages)
        for stage in stages:
            self.cone.require_affordable(stage, offset := offset - stage.degree)
            staged = self.sizes(stage, staged, offset, stage.degree)[0]

        def rounding(sizes: _Sizes, node: int) -> list[Fraction]:
            """The difference keeps over 14 of its 38 digits, for any work that is affordable."""
            pairs = zip(sizes.reach[node], sizes.magnitude[node], strict=True)
            return [bound(UPWARD.subtract(reach, magnitude)) for reach, magnitude in pairs]

        found = []
        for node, row in enumerate(centres):
            radii = [error * bound(size) for size in whole.magnitude[node]]
            truth = [Interval(y - r, y + r) for y, r in zip(map(signed, row), radii, strict=True)]
            tail = [min(bound(size), dropped[node % self.cone.parts]) for size in tails[node]]
            allowed, under = list(map(add, rounding(whole, node), tail)), whole.underflow[node]
            if stages:
                allowed = list(map(max, allowed, rounding(staged, node)))
                under = max(under, staged.underflow[node])
            intervals = [Interval(a + self.least, a + self.least + bound(under)) for a in allowed]
            intervals = [interval.padded(_INFLATION) for interval in intervals]
            found.append((self.cone.witnessed(truth), self.cone.witnessed(intervals)))
        return found


class _Known(NamedTuple):
    data: dict[int, str]  # All that each row of a cone has put in.
    nodes: Nodes


@functools.lru_cache(maxsize=16)
def _known(*_all_but_the_data: object) -> _Known:
    """The rows recomputed so far, which the kernels of one case can share."""
    return _Known({}, {})


def recompute_rows(
    certificate: Json,
    witness: Json,
    call: int,
    polynomials: list[Coefficients],
    dropped: list[Fraction],
) -> Nodes:
    """Recompute the rows at one theta. `polynomials` has the whole one, and then any stages."""
    settings, evidence, (whole, *stages) = certificate["settings"], witness["evidence"], polynomials
    rows, degree = evidence["rows"][call], certificate["plan"]["degree"]
    depth = max(whole.degree, sum(stage.degree for stage in stages))
    facts = [evidence[key] for key in ("polynomials", "input_is_stored", "gain")]
    known = _known(json.dumps([settings, call, degree, facts, witness.get("columns")]), *dropped)

    # Where two witnesses agree on every row that both hold, a row has the same cone in both.
    tables = [t for t in (witness["input"], evidence["operator"], evidence["direction"]) if t]
    reached = itertools.chain(*cone_levels(evidence, rows, depth))
    data = {row: json.dumps([table[str(row)] for table in tables]) for row in reached}
    if any(known.data.get(row, text) != text for row, text in data.items()):
        known = _Known({}, {})
    parts = range(len(dropped))
    if fresh := [row for row in rows if (row, 0) not in known.nodes]:
        cone = Cone(settings, witness, fresh, rational(settings["theta"].split()[call]), depth)
        recursion = Recursion(cone, settings, evidence)
        each = recursion.evaluate(whole, stages, degree, dropped)
        found = [(*node, bound(recursion.peak)) for node in each]
        known.data.update(data)
        known.nodes.update(zip(itertools.product(fresh, parts), found, strict=True))
    return {place: known.nodes[place] for place in itertools.product(rows, parts)}
