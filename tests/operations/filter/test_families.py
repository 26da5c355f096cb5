"""The generated graphs."""

import fnmatch

import numpy as np
import pytest

from tests.support.files import INPUT_HASHES
from tests.support.problems import certify
from verify.operations import cases
from verify.operations.filter.families import FAMILIES, generate
from verify.operations.filter.problem import Filter


@pytest.mark.parametrize(
    "name", fnmatch.filter(INPUT_HASHES, "*k-q4") + fnmatch.filter(INPUT_HASHES, "*k")
)
def test_the_bundled_inputs_are_the_frozen_ones(name):
    assert cases.load(name).problem.hashes() == INPUT_HASHES[name]


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("rows", [1, 2, 1003])
def test_any_size_passes(backend, family, rows):
    a, x, polynomial, e = generate(family, rows, 2, rows == 2, 1)
    assert certify(Filter(a, x, (polynomial,), direction=e), backend, budget=1).verdict == "pass"


def test_the_scaled_copy_is_exactly_similar():
    plain, scaled = (generate(name, 500, 1, False, 3) for name in ("random", "scaled"))
    assert (plain.input == scaled.input).all()
    assert (np.frexp(plain.operator.data)[0] == np.frexp(scaled.operator.data)[0]).all()
    cubes = [(a @ a @ a).diagonal() for a in (plain.operator, scaled.operator)]
    assert (cubes[0] == cubes[1]).all() and cubes[0].any() and scaled.operator.max() > 1e4


def test_a_grid_has_five_points_and_rmat_has_hubs():
    grid, rmat = (
        np.diff(generate(name, 4096, 1, False, 0).operator.indptr) for name in ("grid", "rmat")
    )
    assert np.bincount(grid).tolist() == [0, 0, 0, 4, 4 * 62, 62 * 62]
    assert rmat.max() > 50 * rmat.mean()
