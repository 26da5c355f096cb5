"""A filter that is a Chebyshev series, or a function of the operator."""

import functools
from dataclasses import dataclass

from verify.numerics.formats import Arithmetic
from verify.operations.filter.polynomial import Polynomial, compose
from verify.operations.filter.problem import Filter
from verify.operations.filter.series.basis import Basis
from verify.operations.filter.series.functions import Function


@dataclass(frozen=True, eq=False)
class Series(Filter):
    """A series has either `stages` in a `basis`, or a `function` and no stages."""

    basis: Basis | None = None
    function: Function | None = None
    is_users: bool = False  # Whether a user's solver evaluates the function.

    @functools.cached_property
    def polynomial(self) -> Polynomial:
        return compose(self.stages, chebyshev=True)

    @property
    def judged_arithmetic(self) -> Arithmetic:
        """The built-in kernels evaluate a function in binary64, whatever its storage."""
        return Arithmetic() if self.function and not self.is_users else self.arithmetic

    def with_terms(self, polynomial: Polynomial) -> Filter:
        """The same operands with these coefficients, for what does not depend on the basis."""
        shared = self.filter_fields()
        shared["stages"] = (polynomial,)
        return Filter(**shared)

    def _kind(self) -> str:
        if function := self.function:
            return f"{function.name} with {function.key} = {float(function.parameter):.6g}"
        assert self.basis
        low, high = map(float, self.basis.interval)
        return f"Chebyshev degree {self.polynomial.degree} on [{low:.6g}, {high:.6g}]"

    def settings(self) -> dict[str, str]:
        found = super().settings()
        if function := self.function:
            return found | {"function": function.name, function.key: str(function.parameter)}
        assert self.basis
        return found | {"basis": "chebyshev", "interval": " ".join(map(str, self.basis.interval))}
