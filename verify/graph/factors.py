"""A softmax has one denominator for each row, so that denominator's error is a common factor."""

import math

import numpy as np

from verify.backends.fusion import fused
from verify.graph.nodes import Graph
from verify.graph.rounding import ALL_FORMATS, margin
from verify.graph.values import Plane, Value, known, or_zero, up
from verify.numerics.arrays import Floats


def denominator(graph: Graph, output: int) -> int | None:
    """The node of the row sums, if this output is a softmax along its last axis."""
    if (node := graph.nodes[graph.behind(output, "cast")]).primitive != "divide":
        return None
    terms, total = (graph.nodes[graph.behind(own, "cast")] for own in node.operands)
    is_of_rows = total.primitive == "sum" and total.options == (len(node.shape) - 1,)
    if not (terms.primitive == "exp" and is_of_rows):
        return None
    is_of_terms = graph.behind(total.operands[0], "cast") == graph.behind(node.operands[0], "cast")
    return node.operands[1] if is_of_terms else None


def of_a_quotient(graph: Graph, output: int, y: Value, total: Value, allowance: Floats) -> Floats:
    """`unshared` for a reference's softmax, given the value of its `denominator`.

    A kernel may also take exp(x - logsumexp(x)). The logarithm of the sum, at most that of the
    width, is then in each argument when that is rounded.
    """
    quotient = graph.nodes[graph.behind(output, "cast")]
    names = {quotient.format, *(graph.nodes[own].format for own in quotient.operands)}
    unit = max(margin(kind) * kind.unit for kind in (ALL_FORMATS[str(name)] for name in names))
    reach = or_zero(total.reach)
    share = reach / np.maximum(total.high - reach, 0.0)
    found = unshared(y.high, or_zero(y.radius), allowance, share)
    most = (np.abs(y.high) + allowance) * math.expm1(unit * math.log(quotient.shape[-1]))
    widened: Floats = known(up(found + most))
    return widened


@fused
def unshared(high: Floats, radius: Plane, allowance: Floats, share: Floats) -> Floats:
    """How far each element may lie from its truth times one factor for its row.

    The element is a term times a factor that a kernel may have off by `share`, relatively. The
    rules' bound for that is `share` times the element, plus the term's own error and all later
    roundings at the factor's largest. The rest of the allowance therefore holds around the
    kernel's own factor. The centre is within twice the radius of the product that they assume.
    """
    least = np.maximum(high * (1 - 2.0**-50) - 2 * radius, 0.0)
    found: Floats = known(up(allowance - least * share * (1 - 2.0**-48)))
    return np.where(share < np.inf, found, np.inf)
