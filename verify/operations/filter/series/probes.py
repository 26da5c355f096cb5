"""Small Chebyshev problems on the case's own interval, and their shrinking."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from fractions import Fraction

from scipy.sparse import eye_array

from verify.checking.protocol.plan import NoProbes, Probe
from verify.io.entries import Entries
from verify.numerics.arrays import Sparse
from verify.operations.filter import probes as shared
from verify.operations.filter import shrinking
from verify.operations.filter.problem import Filter
from verify.operations.filter.series.plan.planner import Decision, decide
from verify.operations.filter.series.problem import Series


def probes(decision: Decision, named: Collection[str]) -> list[Probe]:
    """The filter's probes, moved into the case's interval, and symmetric if the case is."""
    problem, basis = decision.problem, decision.growth.basis
    if problem.function:
        raise NoProbes("an algorithm for a function has no allowance")
    is_symmetric = decision.plain.is_symmetric

    def placed(matrix: Sparse, centre: Fraction, share: float) -> Sparse:
        """Shift it to the centre, with a norm of this share of the interval's half width."""
        own = matrix + matrix.T if is_symmetric else matrix
        size = max(abs(own).sum(axis=0).max(), abs(own).sum(axis=1).max(), 1.0)
        moved = own * (share * float(basis.scale) / size) + float(centre) * eye_array(own.shape[0])
        return Entries.of(moved).square()

    found = []
    for name, drawn in shared.drawn(problem, named):
        e = drawn.direction
        probe = replace(
            drawn,
            operator=placed(drawn.operator, basis.centre, 0.75),
            direction=None if e is None else placed(e, Fraction(0), 0.25),
        )
        assert isinstance(probe, Series)
        if "C" not in named:  # It may stop at the case's degree, so the probe allows that tail.
            probe = replace(probe, stages=problem.stages)
            choices = (c for _, c in decide(probe).tried if not isinstance(c, str))
            probe = shared.allowing_tail(probe, [c.tails[:, decision.degree] for c in choices])
        found.append(Probe("small" if name == "asymmetric" and is_symmetric else name, probe, None))
    return found


def smaller(problem: Series, named: Collection[str]) -> Iterator[Filter]:
    """The filter's shrinking, which widens no numerical range. None if a tail is built in."""
    if "C" in named or not problem.truncation:
        yield from shrinking.smaller(problem, named)
