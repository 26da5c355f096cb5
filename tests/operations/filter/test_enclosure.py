from fractions import Fraction

import numpy as np
import pytest

from tests.support import exact
from tests.support.problems import as_case, csr, draw, every_kind, simple, thetas
from verify.backends.memory import GuardedMemory
from verify.numerics.arrays import host
from verify.operations.filter.problem import Filter
from verify.operations.filter.ring import ring
from verify.operations.filter.truth.enclosure import prepare_enclosure
from verify.operations.filter.truth.system import system


def magnitudes(problem, theta):
    """The polynomial in absolute values."""
    a, e = (abs(m) for m in exact.matrices(problem, 0))
    terms = [abs(c) for c in exact.coefficients(problem.polynomial, problem.channels)]
    x = abs(exact.fractions(problem.input))
    return exact.apply(a + abs(theta) * e, e, terms, x, x * 0)[: problem.parts]


@every_kind
def test_holds_the_truth_and_keeps_95_bits(backend, family, scale):
    for seed in range(2):
        problem = draw(family, scale, seed)
        for theta, truth in zip(
            problem.thetas, as_case(problem).plan().truths(backend), strict=True
        ):
            wanted = exact.truth(problem, theta.value), magnitudes(problem, theta.value)
            for reference, value, size in zip(truth.references, *wanted, strict=True):
                assert not reference.overflow
                centres, radii = exact.centres_and_radii(reference.balls)
                assert (abs(centres - value) <= radii).all()
                floor = max(size.max() / 2**300, Fraction(1, 2**1000) / 2**reference.balls.scale)
                assert (radii <= size / 2**95 + max(floor, Fraction(1, 2**1100))).all()


def test_holds_the_truth_where_it_has_no_headroom_to_scale(backend):
    """One huge element keeps the scale at zero while the others underflow."""
    random = np.random.default_rng(1)
    a, e = random.normal(size=(2, 5, 5)) / 3
    a[0], a[:, 0], e[0], e[:, 0] = 0, 0, 0, 0
    x = random.normal(size=(5, 3)) * [2.0**-1070, 2.0**-1030, 2.0**-990]
    x[0] = 2.0**1000
    problem = simple(a, x, "1/3", "1/7", "-1/9", direction=csr(e), thetas=thetas("1/3"))
    (truth,) = as_case(problem).plan().truths(backend)
    for reference, value in zip(
        truth.references, exact.truth(problem, Fraction(1, 3)), strict=True
    ):
        centres, radii = exact.centres_and_radii(reference.balls)
        assert reference.balls.scale == 0
        assert (abs(centres - value) <= radii).all()
        assert radii[1:].max() < Fraction(1, 2**1060)


def test_keeps_98_bits_on_the_ring(backend):
    a, x, polynomial, _ = ring(1000, 4, False)
    (truth,) = as_case(Filter(a, x, (polynomial,))).plan().truths(backend)
    balls = truth.references[0].balls
    assert balls.radius.max() < 2.0**-98 * np.abs(balls.high).max()


@pytest.mark.gpu
@every_kind
def test_has_the_same_bits_on_both_backends_and_stays_in_its_memory(cpu, gpu, family, scale):
    problem = draw(family, scale)
    stacked, planes = system(problem, problem.thetas[0]), []
    for backend in (cpu, gpu):
        memory = GuardedMemory(backend)
        enclose = prepare_enclosure(
            problem, stacked, as_case(problem).plan().decision.scales[0], memory
        )
        planes.append(host(enclose()).tobytes())
        assert memory.breaches() == []
    assert planes[0] == planes[1]
