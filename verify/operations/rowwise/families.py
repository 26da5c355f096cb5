"""What generated inputs share."""

from collections.abc import Callable

import numpy as np

from verify.numerics.arrays import Floats
from verify.numerics.formats import Format

Random = np.random.Generator
Shape = tuple[int, int]
# Draws an input of this shape, which is then rounded to this type.
Family = Callable[[Random, Shape, Format], Floats]


def in_turn(first: Family, *others: Family) -> Family:
    """A family whose rows are drawn from each of these families in turn."""

    def mixed(random: Random, shape: Shape, storage: Format) -> Floats:
        x = first(random, shape, storage)
        for start, family in enumerate(others, 1):
            rows = x[start :: len(others) + 1]
            rows[:] = family(random, rows.shape, storage)
        return x

    return mixed
