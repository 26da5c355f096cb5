from fractions import Fraction

import numpy as np
import pytest

from tests.support.problems import certify, csr, draw, every_kind, outputs_of, thetas
from verify.numerics import jit
from verify.operations.filter.kernels.profiles import PROFILES
from verify.operations.filter.polynomial import Polynomial
from verify.operations.filter.problem import Filter
from verify.operations.filter.ring import ring

TWINS = ("fma", "compensated", "mixed")


def with_channels(channels, sloped=True, scalar=False):
    """More rows than a block has threads, with an empty one and a full one."""
    random, size, width = np.random.default_rng(channels), 263, 1 if scalar else channels
    a, e = random.normal(size=(2, size, size)) * (random.random((2, size, size)) < 0.01) / 4
    a[1], a[2] = 0, random.normal(size=size) / size
    terms = random.integers(-3, 4, (3, width, width)).astype(object) * Fraction(1, 7)
    more = {"direction": csr(e), "thetas": thetas("1/3")} if sloped else {}
    return Filter(csr(a), random.normal(size=(size, channels)), (Polynomial.of(terms),), **more)


def bits(problem, kernel, backend):
    return [output.tobytes() for output in outputs_of(problem, kernel, backend)]


@pytest.mark.parametrize("channels", range(1, 65))
def test_every_channel_count_passes(backend, channels):
    problem = with_channels(channels, sloped=channels % 3 == 0, scalar=channels % 5 == 0)
    for kernel in (
        PROFILES if channels in (1, 3, 8, 30, 64) else [list(PROFILES)[channels // 2 % 4]]
    ):
        assert certify(problem, backend, kernel, rows=np.array([0, 262])).verdict == "pass"


@pytest.mark.parametrize("sloped", [False, True])
@pytest.mark.parametrize("scalar", [False, True])
def test_the_library_control_passes(backend, sloped, scalar):
    control = {"cpu": "scipy", "cuda": "cupy"}[backend.name]
    assert certify(with_channels(3, sloped, scalar), backend, control).verdict == "pass"


@pytest.mark.gpu
@every_kind
def test_twins_have_equal_bits(cpu, gpu, family, scale):
    problem = draw(family, scale)
    for kernel in TWINS:
        assert bits(problem, kernel, gpu) == bits(problem, kernel, cpu)


@pytest.mark.gpu
@pytest.mark.parametrize("channels", [1, 2, 6, 7, 8, 12, 33, 64])
def test_twins_have_equal_bits_in_every_layout(cpu, gpu, channels):
    for kernel in TWINS:
        problem = with_channels(channels)
        assert bits(problem, kernel, gpu) == bits(problem, kernel, cpu)


def test_bits_do_not_depend_on_the_threads(cpu, monkeypatch):
    problem = with_channels(5)
    alone = bits(problem, "mixed", cpu)
    monkeypatch.setattr(jit, "_LEAST_SHARED_WORK", 0)
    monkeypatch.setattr(jit, "THREADS", 7)
    assert bits(problem, "mixed", cpu) == alone


def test_each_profile_compensates_what_it_says(backend):
    a, x, polynomial, e = ring(2000, 4, True)
    problem = Filter(a, x, (polynomial,), Fraction("1e-20"), e, thetas("1/3"))
    found = {name: certify(problem, backend, name, budget=1).outputs for name in PROFILES}
    value, slope = ({name: found[name][part].frobenius for name in found} for part in (0, 1))
    assert found["mixed"][0].sha256 == found["fma"][0].sha256
    assert value["compensated"][1] < value["fma"][0]
    assert value["wide"][1] < value["fma"][0]
    assert slope["compensated"][1] < slope["mixed"][0]
    assert slope["mixed"][1] < slope["fma"][0]
