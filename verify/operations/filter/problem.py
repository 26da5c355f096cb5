"""A filter problem: exactly what is to be computed."""

import functools
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, fields, replace
from fractions import Fraction
from typing import Any, Literal, NamedTuple, Self, TypeAlias, TypeVar

import numpy as np

from verify.backends.fusion import fused
from verify.backends.layout import Layout, Strides
from verify.checking.cache import NO_CACHE, Cache
from verify.checking.protocol.problem import Input, OutputSpec, Problem
from verify.io.listing import StoredMatrix
from verify.numerics.arrays import Floats, Indices, Sparse, digest, host, sparse
from verify.numerics.formats import FLOAT64, Arithmetic, Cost, Format
from verify.numerics.kept import kept
from verify.numerics.outward import above, float_above
from verify.numerics.words import split
from verify.operations.filter import caps
from verify.operations.filter.polynomial import Polynomial, compose

T = TypeVar("T")
Order: TypeAlias = Literal["horner-or-powers", "horner"]

# The further roundings of a repeated entry: the truth's of its sum, a kernel's, and its underflow.
_REPEATS = 3


class Theta(NamedTuple):
    text: str
    value: Fraction

    def words(self) -> tuple[float, float, float]:
        return split(self.value.numerator, self.value.denominator)

    def size(self) -> float:
        """At least |theta|."""
        return float_above(abs(self.value))


AT_ZERO = (Theta("0", Fraction(0)),)


class Pencil(NamedTuple):
    """A and E on the union of their patterns. With no direction, `e` is empty."""

    indptr: Indices
    indices: Indices
    a: Floats
    e: Floats

    def envelope(self, reach: float) -> Sparse:
        """At least |A| + |theta| |E|, for every |theta| <= reach."""
        data = np.abs(self.a)
        if reach and self.e.size:
            with np.errstate(over="ignore"):
                moved = above(data + reach * np.abs(self.e))
            data = np.where(self.e != 0, moved, data)
        return sparse(data, self.indices, self.indptr)


class Graph(NamedTuple):
    """What the operator was made from. Its degrees guide the bounds of a series."""

    weights: Sparse
    transform: str


class AsStored(NamedTuple):
    """How the user holds the operands, where not canonically. The truth is the same."""

    operator: StoredMatrix | None = None
    direction: StoredMatrix | None = None
    strides: Strides | None = None


@dataclass(frozen=True, eq=False)
class Filter(Problem):
    operator: Sparse
    # Rows by channels, or one channel as a vector. A large one stays on the GPU that it came from.
    values: Floats
    stages: tuple[Polynomial, ...]
    truncation: Fraction = Fraction(0)
    direction: "Sparse | None" = None
    thetas: tuple[Theta, ...] = AT_ZERO
    order: Order = "horner-or-powers"
    arithmetic: Arithmetic = field(default_factory=Arithmetic)
    graph: Graph | None = None
    as_stored: AsStored = field(default_factory=AsStored)

    @property
    def storage(self) -> Format:
        return self.arithmetic.storage

    @functools.cached_property
    def given_input(self) -> Floats:
        return host(self.values)

    @property
    def input(self) -> Floats:
        return self.given_input.reshape(len(self.given_input), -1)

    @property
    def inputs(self) -> dict[str, Input]:
        def matrix(values: Sparse, given: StoredMatrix | None) -> Input:
            """A function takes CSR, so it gets the user's own matrix only if that is CSR."""
            return Input(
                values, self.storage, as_given=given.matrix if given and given.is_csr else None
            )

        a, e, strides = self.as_stored
        found = {
            "A": matrix(self.operator, a),
            "X": Input(self.input, self.storage, strides or Layout()),
        }
        return found if self.direction is None else found | {"E": matrix(self.direction, e)}

    @functools.cached_property
    def outputs(self) -> list[OutputSpec]:
        shape, is_vector = self.shape, self.values.ndim == self.channels == 1
        return [
            OutputSpec(name, shape, self.arithmetic, theta=theta.text, is_vector=is_vector)
            for theta in self.thetas
            for name in ("value", "derivative")[: self.parts]
        ]

    @property
    def aligned_input(self) -> Floats:
        return self.values.reshape(self.rows, -1)

    @property
    def rows(self) -> int:
        return len(self.values)

    @functools.cached_property
    def widths(self) -> list[int]:
        """The channels of the input, and after each stage."""
        found = [self.values.size // self.rows]
        for stage in self.stages:
            found.append(stage.channels_from(found[-1]))
        return found

    @property
    def channels(self) -> int:
        """Of an output."""
        return self.widths[-1]

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, self.channels

    @property
    def is_narrow(self) -> bool:
        """Whether the input and the outputs have the same few channels."""
        return self.widths[0] == self.channels <= caps.FEW_CHANNELS

    @property
    def has_own_columns(self) -> bool:
        return not (self.is_narrow or all(stage.is_scalar for stage in self.stages))

    @property
    def parts(self) -> int:
        """The outputs at each theta: the value, and with a direction the derivative."""
        return 1 if self.direction is None else 2

    def filter_fields(self) -> dict[str, Any]:
        """Without those of a series, by name."""
        return {own.name: getattr(self, own.name) for own in fields(Filter)}

    def kept(self, key: Hashable, make: Callable[[], T]) -> T:
        """What depends only on the operator, the arithmetic and the key. Later problems with the
        same operator get it too."""
        if self.direction is not None or self.has_repeats:
            return make()
        given = self.as_stored.operator is None, self.graph and self.graph.transform
        return kept(self.operator, (key, given, self.arithmetic), make)

    def kept_last(self, name: str, key: Hashable, make: Callable[[], T]) -> T:
        """The same, for what depends on the coefficients too. Only the last of a name is kept."""
        key = self._coefficients, self.truncation, self.order, self.values.shape, key
        last = self.kept(name, dict[str, tuple[Hashable, T]])
        if (found := last.get(name)) is None or found[0] != key:
            found = last[name] = key, make()
        return found[1]

    @functools.cached_property
    def _coefficients(self) -> Hashable:
        return tuple((*own.numerators.flat, None, *own.denominators) for own in self.stages)

    @functools.cached_property
    def input_loss(self) -> Floats | None:
        """As `Arithmetic.loss`, on the host."""
        tiny = self.arithmetic.tiny
        is_safe = self.arithmetic == Arithmetic() or not _has_small(self.values, tiny)
        return None if is_safe else self.arithmetic.loss(self.input)

    @functools.cached_property
    def polynomial(self) -> Polynomial:
        return compose(self.stages)

    @functools.cached_property
    def reach(self) -> float:
        return max(theta.size() for theta in self.thetas)

    @functools.cached_property
    def pencil(self) -> Pencil:
        a = self.operator
        if self.direction is None:
            return Pencil(a.indptr, a.indices, a.data, np.empty(0))
        both = a + 1j * self.direction.astype(complex)  # Exact: each part is added to zero.
        indptr, indices = both.indptr.astype(np.int32), both.indices.astype(np.int32)
        return Pencil(indptr, indices, both.data.real.copy(), both.data.imag.copy())

    @property
    def has_repeats(self) -> bool:
        """Whether an entry is stored more than once. A kernel may then round each of its terms."""
        return any(listing and listing.has_repeats for listing in self.as_stored[:2])

    def usable(self, cache: Cache) -> Cache:
        """A cache knows a problem by its values, and not by the terms that they are stored as."""
        return NO_CACHE if self.has_repeats else cache

    def as_handed(self) -> Self:
        """Repeated entries are summed first, unless the user's matrix is CSR."""
        if not self.has_repeats:
            return self
        a, e = (own if own and own.is_csr else None for own in self.as_stored[:2])
        return replace(self, as_stored=AsStored(a, e, self.as_stored.strides))

    @functools.cached_property
    def magnitudes(self) -> Self:
        """With operands whose absolute values bound the terms that a kernel adds.

        Rounding errors follow those, and not the sums of repeats, which may have cancelled. Each
        repeat gains `least`, so that one more rounding of it covers its underflow, that of its
        partial sum, and for the direction that of its product with theta. See
        docs/error-analysis/allowance.md.
        """
        if not self.has_repeats:
            return self
        least = 2 * max(
            float(self.arithmetic.underflow_scale(kind)) for kind in self.arithmetic.formats
        )
        a, e = self.as_stored[:2]
        with np.errstate(over="ignore"):
            direction = None if self.direction is None else abs(self.direction)
            operator = a.magnitudes() + least * a.repeats() if a else abs(self.operator)
            if e:
                direction = (e.magnitudes() + least * e.repeats()) * e.slack()
                operator = operator + least * e.repeats()
            operator = operator * max(listing.slack() for listing in (a, e) if listing)
        return replace(self, operator=operator, direction=direction)

    def roundings(self) -> Indices:
        """For each row of each part, the roundings that its sparse products can add to a term.

        A row of A and one of E may be summed apart, and theta, theta e and a + theta e rounded.
        A row of the derivative sums E Y as well.
        """
        lengths = _lengths(self.operator, self.as_stored.operator) + self.stores_of_repeats
        if self.direction is None:
            return lengths
        along = _lengths(self.direction, self.as_stored.direction)
        return np.concatenate([lengths + along + 3, lengths + 2 * along + 3])

    @functools.cached_property
    def stores(self) -> int:
        """The roundings to the storage type that a term can meet in one step.

        They are of its factor from A or C, of its product, of the sum, and of X unless that is
        exact. A direction adds those of theta, of its product and of two more sums.
        """
        is_held = self.storage is FLOAT64 or _is_held(self.values, kind=self.storage)
        stores = 7 if self.direction is not None else 3 if is_held else 4
        return stores + self.stores_of_repeats

    @property
    def stores_of_repeats(self) -> int:
        return _REPEATS if self.has_repeats else 0

    def step_cost(self, roundings: int, polynomial: Polynomial) -> Cost:
        """Of one step, in a row with so many of `roundings()`."""
        return self.arithmetic.cost(roundings + polynomial.width + 2, self.stores)

    def sum_cost(self, polynomial: Polynomial) -> Cost:
        """Of the sum over ascending powers, which may be stored after each."""
        count = polynomial.degree + 1
        return self.arithmetic.cost(count * polynomial.width + 2, count + 3)

    def _kind(self) -> str:
        return f"degree {self.polynomial.degree}"

    def describe(self) -> str:
        facts = [
            f"{self.rows:,} x {self.widths[0]} input",
            *([] if self.channels == self.widths[0] else [f"{self.channels} channels out"]),
            "1 entry" if self.operator.nnz == 1 else f"{self.operator.nnz:,} entries",
            self._kind(),
        ]
        if len(self.stages) > 1:
            facts.append(f"{len(self.stages)} stages")
        if self.direction is not None:
            facts.append("with derivative")
        return ", ".join([*facts, self.arithmetic.describe()])

    def hashes(self) -> dict[str, str]:
        matrices = {"operator": self.operator, "direction": self.direction}
        matrices["graph"] = self.graph.weights if self.graph else None
        hashes = {
            name: digest(matrix.indptr, matrix.indices, matrix.data)
            for name, matrix in matrices.items()
            if matrix is not None
        }
        hashes["input"] = digest(self.input)
        if self.stages:
            hashes["coefficients"] = self.polynomial.digest()
        if len(self.stages) > 1:
            hashes |= {f"stage {n}": stage.digest() for n, stage in enumerate(self.stages)}
        return hashes

    def settings(self) -> dict[str, str]:
        theta = " ".join(theta.text for theta in self.thetas)
        found = self.arithmetic.settings()
        found |= {"theta": theta, "truncation": str(self.truncation), "order": self.order}
        return found | ({"transform": self.graph.transform} if self.graph else {})

    def notable_rows(self) -> list[int]:
        """The longest row."""
        return [int(np.diff(self.pencil.indptr).argmax())]


@fused
def _has_small(x: Floats, tiny: float) -> Any:
    return ((x != 0) & (np.abs(x) <= tiny)).any()


@fused
def _is_held(x: Floats, *, kind: Format) -> Any:
    return (kind.round(x) == x).all()


def _lengths(matrix: Sparse, listing: StoredMatrix | None) -> Indices:
    return listing.lengths() if listing else np.diff(matrix.indptr)
