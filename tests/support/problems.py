"""Small seeded filters of every awkward kind."""

import functools
import itertools
import zlib
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

from verify import operations
from verify.checking import pipeline
from verify.checking.case import Case
from verify.checking.judge.criteria import Accept
from verify.checking.results import read_results, run_kernel
from verify.io.entries import assemble
from verify.io.sources import Sources
from verify.numerics.arrays import host
from verify.numerics.formats import Arithmetic
from verify.operations.filter.polynomial import Polynomial
from verify.operations.filter.problem import AT_ZERO, Filter, Theta

BINARY64 = Arithmetic()


def csr(dense):
    dense = np.asarray(dense, dtype=float)
    rows, columns = np.nonzero(dense)
    return assemble(len(dense), rows, columns, dense[rows, columns])


def scalars(*values):
    return Polynomial.of([[[Fraction(value)]] for value in values])


def thetas(*texts):
    return tuple(Theta(text, Fraction(text)) for text in texts)


def simple(a, x, *coefficients, **more):
    return Filter(csr(a), np.asarray(x, dtype=float), (scalars(*coefficients),), **more)


@functools.lru_cache(maxsize=4)
def as_case(problem, accept=None, declared=None):
    return Case("test", operations.find("filter"), problem, accept, result=declared)


def outputs_of(problem, kernel, backend):
    results = run_kernel(as_case(problem).plan(), kernel, backend)
    assert results.faults == []
    return [host(output.values) for output in results.outputs]


def certify(problem, backend, result="fma", accept=None, declared=None, **options):
    """Of a kernel's name, or of a list of outputs."""
    case = as_case(problem, accept and Accept.read(accept), declared)
    if isinstance(result, str):
        results = run_kernel(case.plan(), result, backend)
    else:
        results = read_results(
            problem, [np.reshape(y, problem.shape) for y in result], Sources(Path())
        )
    return pipeline.certify(case, backend, results, **options)


def _scattered(random, n):
    return random.normal(size=(n, n)) * (random.random((n, n)) < 0.5) / 2


def _hub(random, n):
    a = np.diag(random.normal(size=n))
    a[0], a[:, 0] = random.normal(size=(2, n))
    return a / 3


def _laplacian(random, n):
    weights = np.abs(_scattered(random, n))
    return np.diag(weights.sum(axis=1)) - weights


def _badly_scaled(random, n):
    d = 10.0 ** random.uniform(-6, 6, n)
    return _scattered(random, n) * d / d[:, None]


OPERATORS = {
    "scattered": _scattered,
    "non-normal": lambda r, n: (
        np.diag(r.normal(size=n) / 9) + np.diag(r.normal(size=n - 1) * 30, 1)
    ),
    "nilpotent": lambda r, n: np.triu(r.normal(size=(n, n)), 1),
    "skew": lambda r, n: (lambda m: m - m.T)(_scattered(r, n)),
    "zero": lambda r, n: np.zeros((n, n)),
    "empty-rows": lambda r, n: _scattered(r, n) * (np.arange(n) % 2)[:, None],
    "hub": _hub,
    "one-row": lambda r, n: r.normal(size=(1, 1)),
    "cancelling": _laplacian,
    "badly-scaled": _badly_scaled,
}
# Powers of two in the operator, the input and the coefficients. C_k also undoes the operator's.
SCALES = {
    "plain": (0, 0, 0),
    "subnormal-input": (0, -1050, 0),
    "subnormal-coefficients": (0, 500, -1060),
    "subnormal-products": (0, -520, -530),
    "huge-input": (0, 900, 0),
    "huge-coefficients": (0, -200, 950),
    "huge-operator": (120, 0, 0),
    "tiny-operator": (-120, 0, 0),
}


def draw(family, scale="plain", seed=0, arithmetic=BINARY64):
    """`scale` is a name from SCALES, or such a triple."""
    random = np.random.default_rng(zlib.crc32(f"{family} {scale} {seed}".encode()))
    in_a, in_x, in_c = SCALES.get(scale, scale)
    a = OPERATORS[family](random, 12 if family == "hub" else int(random.integers(2, 7)))
    n, channels = len(a), int(random.choice([1, 2, 3, 4, 5]))
    x = random.normal(size=(n, channels))
    if family == "cancelling":
        x = 1 + x * 1e-12

    def stage(degree, shift):
        width = channels if random.random() < 0.6 else 1
        draws = random.integers(1, 10, (degree + 1, width, width)) * random.choice(
            [-1, 1], (degree + 1, width, width)
        )
        return Polynomial.of(
            [
                fraction * Fraction(2) ** (shift - k * in_a) / (7 * 30**k)
                for k, fraction in enumerate(draws.astype(object))
            ]
        )

    staged, sloped = random.random(2) < (0.3, 0.5)
    stages = (stage(2, in_c), stage(3, 0)) if staged else (stage(int(random.integers(1, 7)), in_c),)
    direction = _scattered(random, n) if random.random() < 0.7 else np.diag(random.normal(size=n))
    return Filter(
        csr(np.ldexp(a, in_a)),
        np.ldexp(x, in_x),
        stages,
        truncation=Fraction(2) ** in_c * Fraction(random.choice(["0", "1e-16", "1e-5"])),
        direction=csr(np.ldexp(direction, in_a)) if sloped else None,
        thetas=thetas("-1/3", "1/64") if sloped else AT_ZERO,
        order=random.choice(["horner", "horner-or-powers"]).item(),
        arithmetic=arithmetic,
    )


every_kind = pytest.mark.parametrize(
    ("family", "scale"), list(itertools.product(OPERATORS, SCALES))
)
