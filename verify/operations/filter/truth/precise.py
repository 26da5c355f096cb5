"""Horner's rule on an influence cone, in Arb or in mpmath. It shares no code with the enclosure."""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from flint import arb, fmpq
from mpmath import libmp

from verify.numerics.arrays import Floats, Objects
from verify.numerics.precise import arb_precision, span_of_ball, span_of_float
from verify.operations.filter.polynomial import times_coefficient
from verify.operations.filter.problem import Filter, Theta
from verify.operations.filter.truth.cone import Window
from verify.operations.filter.truth.recurrence import Recurrence
from verify.progress import track


class Library(NamedTuple):
    """Elementwise operations on arrays of a library's numbers."""

    name: str
    quotients: Callable[[Objects, int], Objects]  # Of integers, by one integer.
    floats: Callable[[Floats], Objects]
    add: Any
    multiply: Any


class Rule(NamedTuple):
    """How a polynomial is evaluated: by Horner's rule, or by a series' recurrence."""

    evaluate: Callable[[Filter, Theta, Window, int, int, Library], Objects]
    loss: float  # The bits that a step can cost. The precision is raised by as many.
    recurrence: Recurrence = Recurrence()

    def guard(self, degree: int) -> int:
        return math.ceil(self.loss * degree)


def in_arb(
    problem: Filter, theta: Theta, window: Window, degree: int, extra: int, bits: int, rule: Rule
) -> Objects:
    """Spans that hold the polynomial, cut at `degree`, as parts by rows by channels.

    Each step computes `extra` levels beyond those that it needs.
    """
    balls = np.frompyfunc(arb, 1, 1)
    library = Library(
        f"Arb at {bits} bits",
        lambda top, bottom: balls(top) / np.array(arb(bottom), dtype=object),
        balls,
        np.add,
        np.multiply,
    )
    with arb_precision(bits + rule.guard(degree)):
        result = rule.evaluate(problem, theta, window, degree, extra, library)
    spans: Objects = np.frompyfunc(span_of_ball, 1, 1)(result)
    return spans


def in_mpmath(
    problem: Filter, theta: Theta, window: Window, degree: int, bits: int, rule: Rule
) -> Objects:
    """As `in_arb`, but rounded: each span holds only the computed number."""
    bits += rule.guard(degree)

    def quotients(top: Objects, bottom: int) -> Objects:
        divisor = libmp.from_int(bottom)
        divide = np.frompyfunc(lambda n: libmp.mpf_div(libmp.from_int(n), divisor, bits, "n"), 1, 1)
        result: Objects = divide(top)
        return result

    library = Library(
        "mpmath",
        quotients,
        np.frompyfunc(libmp.from_float, 1, 1),
        np.frompyfunc(lambda a, b: libmp.mpf_add(a, b, bits, "n"), 2, 1),
        np.frompyfunc(lambda a, b: libmp.mpf_mul(a, b, bits, "n"), 2, 1),
    )
    result = rule.evaluate(problem, theta, window, degree, 0, library)
    spans: Objects = np.frompyfunc(span_of_float, 1, 1)(result)
    return spans


def exactly(problem: Filter, theta: Theta, window: Window, degree: int) -> Objects:
    """As `in_arb`, but in rationals: each span is a point."""
    library = Library(
        "exact rationals",
        lambda top, bottom: np.frompyfunc(lambda n: fmpq(n, bottom), 1, 1)(top),
        np.frompyfunc(lambda x: fmpq(*x.as_integer_ratio()), 1, 1),
        np.add,
        np.multiply,
    )
    result = _horner(problem, theta, window, degree, 0, library)
    spans: Objects = np.frompyfunc(lambda y: (Fraction(int(y.p), int(y.q)),) * 2, 1, 1)(result)
    return spans


def weights_of(
    problem: Filter, theta: Theta, window: Window, degree: int, extra: int, library: Library
) -> list[Objects]:
    """Columns of the entries that the steps read: of B, and with a direction of E."""
    used = window.entries[: window.entry_ends[degree + extra - 1] if degree else 0]
    weights = library.floats(problem.pencil.a[used])[:, None]
    if problem.parts == 1:
        return [weights]
    along = library.floats(problem.pencil.e[used])[:, None]
    at = library.quotients(np.array([theta.value.numerator], object), theta.value.denominator)
    return [library.add(weights, library.multiply(at, along)), along]


def _horner(
    problem: Filter, theta: Theta, window: Window, degree: int, extra: int, library: Library
) -> Objects:
    polynomial, add, multiply = problem.polynomial, library.add, library.multiply
    with np.errstate(all="ignore"):  # The libraries raise flags that NumPy would report.
        weights, *along = weights_of(problem, theta, window, degree, extra, library)
        x, shift = _integers(problem.input[window.rows[: window.row_ends[degree + extra]]])
        zero = library.floats(np.zeros((1, 1)))

        state: list[Objects] = []
        for k in track(range(degree, -1, -1), f"Auditing in {library.name}"):
            rows, c = window.row_ends[k + extra], polynomial.numerators[k]
            exact = times_coefficient(x[:rows], c)
            value = library.quotients(exact, polynomial.denominators[k] << shift)
            slope = np.tile(zero, value.shape)
            if state:
                live = slice(window.entry_ends[k + extra])
                owners, sources = window.owners[live], window.sources[live]
                add.at(value, owners, multiply(weights[live], state[0][sources]))
                for matrix in along:
                    add.at(slope, owners, multiply(weights[live], state[1][sources]))
                    add.at(slope, owners, multiply(matrix[live], state[0][sources]))
            state = [value, slope]
    return np.stack([part[: window.row_ends[0]] for part in state[: problem.parts]])


HORNER = Rule(_horner, 0.0)


def _integers(values: Floats) -> tuple[Objects, int]:
    """(N, s) with values = N / 2^s exactly."""
    mantissas, exponents = np.frexp(values)
    shift = max(53 - int(exponents.min()), 0)
    whole = np.ldexp(mantissas, 53).astype(np.int64).astype(object)
    return whole << (exponents + (shift - 53)).astype(object), shift
