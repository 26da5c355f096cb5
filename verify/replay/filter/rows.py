"""The truth and the allowance of witnessed rows. Kernels of one case share what rows they can."""

import functools
import itertools
import json
from fractions import Fraction
from typing import NamedTuple

from verify.replay.filter.allowance import Recursion
from verify.replay.filter.cone import Cone, cone_levels
from verify.replay.filter.exact import Coefficients
from verify.replay.log import Json
from verify.replay.spans import Span, bound, rational

# By row and part: the truth, the allowance, and a bound on every number on the way.
Nodes = dict[tuple[int, int], tuple[list[Span], list[Span], Fraction]]


class _Known(NamedTuple):
    data: dict[int, str]  # All that each row of a cone has put in.
    nodes: Nodes


@functools.lru_cache(maxsize=16)
def _known(*_all_but_the_data: object) -> _Known:
    return _Known({}, {})


def recompute_rows(
    certificate: Json,
    witness: Json,
    call: int,
    polynomials: list[Coefficients],
    dropped: list[Fraction],
) -> Nodes:
    """At the theta of one call. `polynomials` has the whole one, and then any stages."""
    settings, evidence, (whole, *stages) = certificate["settings"], witness["evidence"], polynomials
    rows, degree = evidence["rows"][call], certificate["plan"]["degree"]
    depth = max(whole.degree, sum(stage.degree for stage in stages))
    facts = [evidence[key] for key in ("polynomials", "input_is_stored", "gain")]
    known = _known(json.dumps([settings, call, degree, facts]), *dropped)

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
