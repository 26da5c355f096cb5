"""Small seeded series, their truth from the definitions, and other people's ways to sum them."""

import itertools
import zlib
from dataclasses import replace
from fractions import Fraction

import numpy as np
from flint import arb, arb_mat, ctx, fmpq

from tests.support import exact
from tests.support.foreign import Machine
from tests.support.patterns import patterned
from tests.support.problems import BINARY64, OPERATORS, csr, draw, scalars, thetas
from verify.operations.filter.polynomial import Polynomial
from verify.operations.filter.problem import AT_ZERO, Filter
from verify.operations.filter.series.basis import Basis
from verify.operations.filter.series.casefile import as_series
from verify.operations.filter.series.functions import FUNCTIONS

KINDS = [*OPERATORS, "symmetric"]


def chebyshev(problem, low, high):
    return as_series(problem, Basis.chebyshev(Fraction(low), Fraction(high)), None)


def of_function(a, x, name, parameter, truncation="1e-16", **more):
    problem = Filter(csr(a), np.asarray(x, float), (), Fraction(truncation), **more)
    return as_series(problem, None, FUNCTIONS[name](Fraction(parameter)))


def patterned_series(*layout, **more):
    return chebyshev(patterned(*layout, **more), "-7/5", "8/5")


def _operator(family, random):
    a = OPERATORS.get(family, OPERATORS["scattered"])(random, int(random.integers(2, 7)))
    return a + a.T if family == "symmetric" else a


def draw_chebyshev(family, scale="plain", seed=0, arithmetic=BINARY64):
    """The interval may miss the spectrum. Every third is past the degree of elementwise bounds."""
    problem = draw(family if family in OPERATORS else "scattered", scale, seed, arithmetic)
    random = np.random.default_rng(zlib.crc32(f"{family} {scale} {seed}".encode()))
    a = problem.operator.toarray()
    a = a + a.T if family == "symmetric" else a
    if len(problem.stages) == 1 and random.random() < 1 / 3:
        terms = exact.coefficients(problem.polynomial, problem.channels)
        terms += [terms[0] * Fraction((-1) ** k, k**3) for k in range(len(terms), 21)]
        problem = replace(problem, stages=(Polynomial.of(terms),))
    size = Fraction(2) ** int(np.frexp(np.abs(np.linalg.eigvals(a)).max())[1])
    size = max(size, Fraction(2) ** int(np.frexp(np.abs(a).max())[1]) / 2**10)
    size = max(size, 1024 * Fraction(max(kind.tiny for kind in arithmetic.formats)))
    size = min(size, Fraction(min(kind.largest for kind in arithmetic.formats)) / 4)
    ends = [(-1, 1), (0, 2), ("-4/3", "9/7"), ("-1/10", "1/3")][random.integers(4)]
    return chebyshev(replace(problem, operator=csr(a)), *(size * Fraction(end) for end in ends))


def draw_function(family, name, seed=0, arithmetic=BINARY64):
    random = np.random.default_rng(zlib.crc32(f"{family} {name} {seed}".encode()))
    a = _operator(family, random)
    n, more = len(a), {"direction": None, "thetas": AT_ZERO, "arithmetic": arithmetic}
    if random.random() < 0.5:
        e = random.normal(size=(n, n)) / 8 * (a != 0 if family == "badly-scaled" else 1)
        e = e * a if family == "badly-scaled" else e + e.T * (family == "symmetric")
        more |= {"direction": csr(e), "thetas": thetas("-1/3", "1/64")}
    if name == "exp":
        parameter = Fraction(random.choice(["-3", "1/3", "-1/1000", "5/2"]))
    else:
        size = np.abs(np.linalg.eigvals(np.abs(a))).max() if family == "badly-scaled" else None
        size = 3 * size if size else np.linalg.norm(a, 2)
        parameter = Fraction(random.choice(["-1/2", "3/5"])) / int(np.ceil(size + 0.5))
    x = random.normal(size=(n, int(random.integers(1, 4))))
    return of_function(a, x, name, parameter, random.choice(["1e-16", "1e-5", "1e-25"]), **more)


def truth(problem, theta):
    """Fractions. Those of a function are within 1e-200 of it."""
    b, e = exact.matrices(problem, theta)
    x = exact.fractions(problem.input)
    if problem.function:
        return _in_arb(problem.function, b, e, x)[: problem.parts]
    centre, scale, _ = problem.basis
    s, e, dx = (b - centre * np.eye(len(b), dtype=object)) / scale, e / scale, x * 0
    for stage in problem.stages:
        (y, dy), older, totals = (x, dx), None, [x * 0, x * 0]
        for c in exact.coefficients(stage, problem.channels):
            totals = [totals[0] + y @ c.T, totals[1] + dy @ c.T]
            moved = (s @ y, s @ dy + e @ y)
            if older:
                moved = [2 * m - o for m, o in zip(moved, older, strict=True)]
            older, (y, dy) = (y, dy), moved
        x, dx = totals
    return [x, dx][: problem.parts]


def truths(problem):
    """Of every output, in the order of a certificate."""
    return [part for theta in problem.thetas for part in truth(problem, theta.value)]


def _in_arb(function, b, e, x):
    """By Arb's dense exponential or solve, of [[B, 0], [E, B]]."""

    def dense(matrix):
        return arb_mat([[fmpq(*Fraction(v).as_integer_ratio()) for v in row] for row in matrix])

    both, p = np.block([[b, b * 0], [e, b]]), function.parameter
    with ctx.workprec(2000):
        right = dense(np.vstack([x, x * 0]))
        if function.name == "exp":
            found = dense(both * p).exp() * right
        else:
            found = dense((np.eye(len(both), dtype=object) - p * both) / (1 - p)).solve(right)
        assert all(v.rad() < arb("1e-200") for v in found.entries())
        ends = [map(int, v.mid().man_exp()) for v in found.entries()]
    values = np.array([m * Fraction(2) ** k for m, k in ends], object)
    return list(values.reshape(2, *x.shape))


def _clenshaw(m, twice, terms, x, dx):
    state = older = (0 * x, 0 * x)
    for k, c in reversed(list(enumerate(terms))):
        moved = twice(state) if k else [m.scaled(0.5, y) for y in twice(state)]
        parts = zip(moved, older, (x, dx), strict=True)
        older, state = state, [m.plus(m.plus(m.product(z, c.T), -o), y) for y, o, z in parts]
    return state


def _forward(m, twice, terms, x, dx):
    state, older, totals = (x, dx), None, (0 * x, 0 * x)
    for c in terms:
        totals = [m.plus(t, m.product(y, c.T)) for t, y in zip(totals, state, strict=True)]
        pairs = zip(twice(state), older or state, strict=True)
        older, state = state, [m.plus(y, -o) if older else m.scaled(0.5, y) for y, o in pairs]
    return totals


def _twice(m, problem, theta, form):
    """2 S on a value and its derivative, from the rounded ends."""
    low, high = (m.stored(float(end)) for end in problem.basis.interval)
    centre = m.scaled(0.5, m.plus(low, high))
    factor = m._kept(m._op(4 / m.plus(high, -low)))
    a = m.stored(problem.operator.toarray())
    e = 0 * a if problem.direction is None else m.stored(problem.direction.toarray())
    b = m.plus(a, m.scaled(m.stored(float(theta.value)), e))
    if form == "folded":
        b, e = m.scaled(factor, m.plus(b, -centre * np.eye(len(a)))), m.scaled(factor, e)
        return lambda y: (m.product(b, y[0]), m.plus(m.product(b, y[1]), m.product(e, y[0])))

    def from_the_end(y, more):
        moved = m.plus(m.plus(m.product(b, y), -m.scaled(low, y)), more)
        return m.plus(m.scaled(factor, moved), -m.scaled(2.0, y))

    if form == "from the end":
        return lambda y: (from_the_end(y[0], 0 * y[0]), from_the_end(y[1], m.product(e, y[0])))

    def shifted(y):
        return m.plus(m.product(b, y), -m.scaled(centre, y))

    return lambda y: (
        m.scaled(factor, shifted(y[0])),
        m.scaled(factor, m.plus(shifted(y[1]), m.product(e, y[0]))),
    )


def results(problem, degree):
    """For each correct way, a name and the list of its outputs."""
    arithmetic = problem.arithmetic
    lists = {"planned": [exact.coefficients(problem.polynomial, problem.channels)[: degree + 1]]}
    lists["staged"] = [exact.coefficients(stage, problem.channels) for stage in problem.stages]
    for order, form, name, keep in itertools.product(
        [_clenshaw] if problem.order == "horner" else [_clenshaw, _forward],
        ["shifted", "folded", "from the end"],
        lists,
        [True] if arithmetic.storage is arithmetic.accumulate else [True, False],
    ):
        m, outputs = Machine(arithmetic, keep), []
        with np.errstate(all="ignore"):
            for theta in problem.thetas:
                twice = _twice(m, problem, theta, form)
                state = m.stored(problem.input), np.zeros_like(problem.input)
                for terms in lists[name]:
                    state = order(m, twice, [m.stored(c.astype(float)) for c in terms], *state)
                outputs += map(m.stored, state[: problem.parts])
        if np.isfinite(outputs).all():
            yield f"{order.__name__}, {form}, {name}, keep={keep}", outputs


def gaussian(size, norm):
    """Dense and symmetric, so the norm of its absolute values is far above its own."""
    a = np.random.default_rng(0).normal(size=(size, size))
    return (a + a.T) * (norm / abs(np.linalg.eigvalsh(a + a.T)).max())


def decaying(a, x, degree, low, high, signs=None):
    """With coefficients of size 1 / (k + 1)^2."""
    signs = np.ones(degree + 1, int) if signs is None else signs
    terms = scalars(*(Fraction(int(sign), (k + 1) ** 2) for k, sign in enumerate(signs)))
    return chebyshev(Filter(a, x, (terms,)), low, high)
