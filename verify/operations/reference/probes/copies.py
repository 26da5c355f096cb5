"""Makes equal arguments differ, so that a kernel which takes one for another is wrong.

A kernel gets its own copy of each argument, so it cannot count on one tensor being passed twice.
"""

from collections.abc import Mapping

import numpy as np

from verify.checking.protocol.problem import Input
from verify.numerics.arrays import Floats, host
from verify.operations.reference.probes.patterns import (
    has_ordered_rows,
    is_copy,
    is_discrete,
    tables,
)

UNEQUAL = "unequal arguments"


def told_apart(inputs: Mapping[str, Input]) -> dict[str, Floats]:
    """Each copy with its rows rotated by another step, which keeps its range and what a row means.

    A sum over the rows would not notice that, so later copies of both signs are also halved.
    """
    given = {name: host(own.values) for name, own in inputs.items()}
    found = {}
    for name, x in given.items():
        alike = (k for k in given if inputs[k].format is inputs[name].format)
        copies = [k for k in alike if k == name or is_copy(given[k], x)]
        if len(copies) < 2 or x.size < 2 or is_discrete(x) or has_ordered_rows(x.squeeze()):
            continue
        place = copies.index(name)
        # Rows stay whole. Along too short an axis, two copies would come round to one place.
        axes = [axis for axis, length in enumerate(x.shape) if length > 1]
        axis = next((own for own in axes[:-1] or axes if x.shape[own] > len(copies)), axes[0])
        may_shrink = x.min() < 0 < x.max() and name not in tables(given)
        factor = 0.5 ** (place % 4) if may_shrink else 1.0
        found[name] = inputs[name].format.round(np.roll(x, place + 1, axis) * factor)
    return found
