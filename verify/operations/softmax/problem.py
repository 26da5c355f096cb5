"""A softmax problem: exactly what is to be computed."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

from verify.operations.rowwise.problem import RowProblem

# A merge with a lane that has no term adds nothing, but it still rescales by exp(0).
EMPTY_MERGES = 64


class Order(NamedTuple):
    """The most additions, and online rescales, that a term of the denominator meets."""

    depth: int
    rescales: int


@dataclass(frozen=True, eq=False)
class Softmax(RowProblem):
    epsilon: Fraction | None = None  # With one, rows are scaled by their root mean square.
    exp_ulps: Fraction = Fraction(4)
    rescales: int | None = None

    @property
    def orders(self) -> tuple[Order, Order | None]:
        """The order whose bound an error must meet to pass, and that which it must exceed to fail.

        The second is None if they are the same. If `rescales` is not declared, the first allows
        one rescale, and the second one for each addition.
        """
        passing, outer = self.depths
        deepest = passing if outer is None else outer
        fewest, most = (
            (1, deepest + EMPTY_MERGES) if self.rescales is None else (self.rescales,) * 2
        )
        first, second = Order(passing, fewest), Order(deepest, most)
        return first, None if first == second else second

    def describe(self) -> str:
        return super().describe() + (f", epsilon {float(self.epsilon):g}" if self.epsilon else "")

    def settings(self) -> dict[str, str]:
        rescales = "undeclared" if self.rescales is None else str(self.rescales)
        own = {"exp_ulps": str(self.exp_ulps), "rescales": rescales}
        return super().settings() | own | ({"epsilon": str(self.epsilon)} if self.epsilon else {})

    def exported(self) -> tuple[dict[str, object], dict[str, Any]]:
        keys, arrays = super().exported()
        keys["arithmetic"]["exp_ulps"] = str(self.exp_ulps)
        keys["arithmetic"] |= {} if self.rescales is None else {"rescales": self.rescales}
        return ({"epsilon": str(self.epsilon)} if self.epsilon else {}) | keys, arrays
