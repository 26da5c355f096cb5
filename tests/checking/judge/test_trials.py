"""An error that the worst case allows, but that is far above a plain evaluation's, is no pass."""

import networkx as nx
import numpy as np
import pytest
import scipy.sparse
import scipy.special

import verify
from tests.support import kernels
from tests.support.quick import checked
from tests.support.scans import doubling
from tests.support.softmaxes import online

HEAT = 2 * scipy.special.ive(np.arange(31), 10) * np.resize([1, -1], 31) / np.r_[2, np.ones(30)]


def suspected(problem, y, backend="cpu"):
    """The worst element, once the verdict and its ratio have been checked."""
    found = checked(problem, y, backend)
    output = next(output for output in found.outputs if output.verdict != "pass")
    assert (found.verdict, output.violations, output.undecided) == ("suspect", 0, 0)
    assert output.error_over_expected.most > 1 and " times " in found.reason
    return output.diagnosis.worst[0]


def heat(nodes, x):
    a = nx.normalized_laplacian_matrix(nx.barabasi_albert_graph(nodes, 5, seed=0)).astype("f4")
    y = kernels.chebyshev(a, x, HEAT.astype("f4"))
    return verify.Filter(a, x, HEAT, basis="chebyshev", interval=[0, 2]), y


@pytest.mark.parametrize("nodes", [500, pytest.param(50_000, marks=pytest.mark.long)])
def test_heat_with_rows_zeroed_or_scaled(backend, nodes):
    problem, y = heat(nodes, np.random.default_rng(0).normal(size=(nodes, 4)).astype("f4"))
    assert checked(problem, y, backend.name).verdict == "pass"
    if nodes > 32768:
        assert suspected(problem, y * np.float32(1.4), backend.name)
        y[32768:] = 0
    else:
        y *= np.float32(1.002)
    assert suspected(problem, y, backend.name)


def test_a_small_channel_does_not_hide_behind_a_large_one():
    problem, y = heat(
        200, (np.random.default_rng(0).normal(size=(200, 2)) * [1, 1e-8]).astype("f4")
    )
    assert checked(problem, y).verdict == "pass"
    assert suspected(problem, y * np.float32([1, 0])).column == 1


def test_a_scan_without_its_last_terms(backend):
    x = np.random.default_rng(0).normal(size=2**20).astype("f4")
    problem = verify.Scan(x)
    assert checked(problem, x.cumsum(), backend.name).verdict == "pass"
    x[-1024:] = 0
    assert suspected(problem, x.cumsum(), backend.name).row == 0


@pytest.mark.parametrize("share", [0.5, 1])
def test_long_sums_of_integers_are_expected_to_be_exact(share):
    x = (np.random.default_rng(0).random(2**18) < share).astype("f4")
    problem, cut = verify.Scan(x, arithmetic={"depth": "any"}), np.r_[x[:-8], np.zeros(8, "f4")]
    assert checked(problem, x.cumsum()).verdict == "pass"
    assert suspected(problem, cut.cumsum()).row == 0
    star = nx.to_scipy_sparse_array(nx.star_graph(2**15 - 1), dtype="f4")
    problem, y = verify.Filter(star, x[-(2**15) :], [0, 1]), star @ x[-(2**15) :]
    assert checked(problem, y).verdict == "pass"
    y[0] -= 1
    assert suspected(problem, y).column == 0


def test_a_suspect_result_gets_its_likely_cause():
    x = np.random.default_rng(0).normal(size=(2, 30_000)).astype("f4")
    y = scipy.special.softmax(x, 1) * np.float32(1.001)
    with pytest.raises(AssertionError, match=r"(?s)SUSPECT: .*likely a wrong factor.*expected  "):
        verify.assert_accurate(verify.Softmax(x, arithmetic={"depth": "any"}), y, budget=1)


def test_a_row_does_not_hide_behind_one_that_drifts():
    x = np.stack([np.full(50_000, 0.1), np.random.default_rng(0).normal(size=50_000)]).astype("f4")
    problem, y = verify.Scan(x, arithmetic={"depth": "any"}), x.cumsum(1)
    assert checked(problem, y).verdict == "pass"
    y[1, -1] += 0.5
    assert suspected(problem, y).row == 1
    assert checked(problem, y).outputs[0].diagnosis.worst[0].index == [1, 49_999]


@pytest.mark.parametrize("epsilon", [None, "1e-5"])
def test_a_softmax_with_a_wrong_factor(backend, epsilon):
    x = np.random.default_rng(0).normal(size=(2, 30_000)).astype("f4")
    scaled = x / np.sqrt(np.square(x).mean(1, keepdims=True) + np.float32(1e-5)) if epsilon else x
    problem = verify.Softmax(x, epsilon=epsilon, arithmetic={"depth": "any"})
    y = scipy.special.softmax(scaled, 1)
    assert checked(problem, y, backend.name).verdict == "pass"
    y[1] *= np.float32(1.001)
    assert suspected(problem, y, backend.name).row == 1


@pytest.mark.parametrize("kind", ["f4", "f8"])
def test_a_derivative_on_long_rows(kind):
    random = np.random.default_rng(0)
    a, e = random.normal(size=(2, 300, 300)).astype(kind) / 300
    x, c = random.normal(size=(300, 2)).astype(kind), random.normal(size=(3, 2, 2)).astype(kind)
    problem = verify.Filter(a, x, c, direction=e, theta=0.5)
    y, slope = kernels.apart(a, x, c, e, 0.5)
    assert checked(problem, (y, slope)).verdict == "pass"
    assert suspected(problem, (y, slope * (1 + 300 * np.finfo(kind).eps)))


def test_limits_of_ones_own_replace_the_trial_runs():
    x = np.random.default_rng(0).normal(size=50_000).astype("f4")
    assert checked(verify.Scan(x, accept={"max_abs": 1}), x.cumsum() + 0.5).verdict == "pass"


INPUTS = {
    "normal": lambda random, shape: random.normal(size=shape),
    "constant": lambda random, shape: np.full(shape, random.uniform()),
    "alternating": lambda random, shape: np.resize([1, -1], shape) + random.normal(0, 1e-3, shape),
    "pairs": lambda random, shape: np.resize(random.normal(size=(2**14, 1)) * [1, -1], shape),
    "a ramp": lambda random, shape: np.linspace(np.zeros(shape[0]), 8, shape[1], axis=1),
    "all sizes": lambda random, shape: (
        random.normal(size=shape) * 9 ** random.uniform(-3, 2, shape)
    ),
}


@pytest.mark.parametrize("family", INPUTS)
@pytest.mark.parametrize("kind", ["f8", "f4"])
@pytest.mark.parametrize("shape", [(4000, 5), (2, 4096)])
def test_right_scans_and_softmaxes_pass_in_many_orders(family, kind, shape):
    x = INPUTS[family](np.random.default_rng(0), shape).astype(kind)
    blocks = x.reshape(shape[0], -1, min(shape[1], 512))
    carries = np.pad(blocks.sum(2).cumsum(1)[:, :-1, None], ((0, 0), (1, 0), (0, 0)))
    problem = verify.Scan(x, arithmetic={"depth": "any"})
    for y in (doubling(x), (blocks.cumsum(2) + carries).reshape(shape)):
        assert checked(problem, y).verdict == "pass"

    problem = verify.Softmax(x, arithmetic={"depth": "any", "rescales": "any"})
    assert checked(problem, online(x)).verdict == "pass"


@pytest.mark.parametrize("kind", ["f8", "f4"])
def test_right_filters_pass_where_one_rounding_is_most_of_the_error(kind):
    """On tiny problems that cancel, and at a hub, any one trial run is often exact by chance."""
    star = nx.laplacian_matrix(nx.star_graph(300)).astype(kind) / 256
    for seed in range(24):
        random = np.random.default_rng(seed)
        a = (
            star
            if seed % 3 == 0
            else scipy.sparse.csr_array(random.normal(size=(1, 1)), dtype=kind)
        )
        x = random.uniform(1, 1.01, (a.shape[0], 8)).astype(kind)
        c = np.multiply.outer([-1.001 * a[0, 0] ** 2, 0, 1] if seed % 3 else [0, 1], np.eye(8))
        problem = verify.Filter(a, x, c[:, 0, 0].astype(kind))
        assert checked(problem, kernels.scattering(a, x, c.astype(kind))).verdict == "pass"
