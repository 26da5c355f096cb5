"""Trial runs of an operation whose rows are independent."""

from collections.abc import Callable

import numpy as np

from verify.checking.protocol.truth import Trials
from verify.numerics.arrays import Floats, row_blocks
from verify.numerics.emulation import Emulation
from verify.numerics.jit import over_blocks
from verify.operations.rowwise.problem import RowProblem

# Much of a row's error may be one rounding, which is small by chance in a tenth of the runs. With
# so many, that is unlikely to be so in all of them in any of a million rows.
_RUNS = 12


def by_rows(problem: RowProblem, evaluate: Callable[[Emulation, Floats, int], Floats]) -> Trials:
    """`evaluate` takes some rows as a kernel holds them, and the number of the run."""
    machine, x = Emulation(problem.arithmetic), problem.input

    def run(number: int) -> Floats:
        def block(rows: slice) -> Floats:
            with np.errstate(all="ignore"):
                held = machine.computed(machine.stored(x[rows]))
                return evaluate(machine, np.where(np.isinf(x[rows]), x[rows], held), number)

        return np.concatenate(over_blocks(block, row_blocks(x), x))

    return Trials(run, _RUNS, 1)
