"""Filters in dense matrices of Fractions, straight from the definition."""

from fractions import Fraction

import numpy as np

from verify.numerics.arrays import host

fractions = np.frompyfunc(Fraction, 1, 1)


def matrices(problem, theta):
    """B = A + theta E, and E."""
    a = fractions(problem.operator.toarray())
    e = a * 0 if problem.direction is None else fractions(problem.direction.toarray())
    return a + theta * e, e


def coefficients(polynomial, channels):
    parts = zip(polynomial.numerators, polynomial.denominators, strict=True)
    exact = [fractions(top) / bottom for top, bottom in parts]
    return [c[0, 0] * np.eye(channels, dtype=object) if c.size == 1 else c for c in exact]


def apply(b, e, terms, x, dx):
    value = slope = 0
    for c in terms:
        value, slope = value + x @ c.T, slope + dx @ c.T
        x, dx = b @ x, b @ dx + e @ x
    return value, slope


def truth(problem, theta):
    """The stages in turn: the value, and with a direction the derivative."""
    b, e = matrices(problem, theta)
    x = fractions(problem.input)
    dx = x * 0
    for stage in problem.stages:
        x, dx = apply(b, e, coefficients(stage, x.shape[1]), x, dx)
    return [x, dx][: problem.parts]


def truths(problem):
    """Of every output, in the order of a certificate."""
    return [part for theta in problem.thetas for part in truth(problem, theta.value)]


def tail(problem, theta, degree):
    """The terms above a degree."""
    terms = coefficients(problem.polynomial, problem.channels)
    x = fractions(problem.input)
    kept = [c * (k > degree) for k, c in enumerate(terms)]
    return apply(*matrices(problem, theta), kept, x, x * 0)[: problem.parts]


def squares(matrix):
    return sum(entry * entry for entry in matrix.flat)


def norm_is_at_most(matrix, bound):
    identity = np.eye(matrix.shape[1], dtype=object)
    return is_semidefinite(Fraction(bound) ** 2 * identity - matrix.T @ matrix)


def is_semidefinite(rest):
    """By elimination."""
    while len(rest):
        pivot, row = rest[0, 0], rest[0, 1:]
        if pivot < 0 or (pivot == 0 and row.any()):
            return False
        rest = rest[1:, 1:] - (np.outer(row, row) / pivot if pivot else 0)
    return True


def centres_and_radii(balls):
    high, low, radius = (fractions(host(plane)) / 2**balls.scale for plane in balls[:3])
    return high + low, radius


def holds(bounds, value):
    """Whether a certificate's pair encloses a value."""
    return Fraction(bounds[0]) <= value and (bounds[1] is None or value <= Fraction(bounds[1]))
