"""An operator is read and planned once."""

import gc

import numpy as np
import pytest
import scipy.sparse

import verify
from verify.numerics import kept
from verify.numerics.formats import FLOAT16
from verify.operations.filter.plan import planner


def operands():
    random = np.random.default_rng(0)
    a = scipy.sparse.random_array((40, 40), density=0.2, rng=random, format="csr")
    return a, random.normal(size=(40, 3))


def test_new_data_is_not_planned_anew_and_gets_the_same_certificate(monkeypatch):
    (a, x), plans, bound = operands(), [], planner.bound_powers
    monkeypatch.setattr(planner, "bound_powers", lambda *given: plans.append(1) or bound(*given))

    def checked(a, x, **keys):
        return verify.check(verify.Filter(a, x, [1, 2, 3], **keys), "fma", backend="cpu").to_json()

    checked(a, x)
    seen = [checked(a, 1e-30 * x), checked(a, x[:, :2])]
    assert len(plans) == 1
    assert seen == [checked(a.copy(), 1e-30 * x), checked(a.copy(), x[:, :2])]
    for keys in ({"storage": "float16"}, {"transform": "laplacian"}, {"direction": a.T}):
        assert checked(a, x, **keys) == checked(a.copy(), x, **keys)


def test_other_coefficients_get_their_own_plan():
    a, x = operands()
    for stages, keys in [
        ([[1, 2, 3]], {}),
        ([[1, 2, 3e-9]], {}),
        ([[1, 2, 3e-9]], {"truncation": 1e-3}),
        ([[1, 2], [3]], {}),
        ([[1], [2, 3]], {}),
        ([[1], [2, 3]], {"arithmetic": {"order": "horner"}}),
    ]:
        seen, new = (verify.Filter(own, x, stages=stages, **keys) for own in (a, a.copy()))
        assert verify.check(seen, x).to_json() == verify.check(new, x).to_json()


def test_an_input_that_must_be_rounded_gets_its_own_plan():
    a, x = operands()
    for own in (FLOAT16.round(x), x / 3):
        seen, new = (verify.Filter(b, own, [1, 2, 3], storage="float16") for b in (a, a.copy()))
        assert verify.check(seen, x).plan == verify.check(new, x).plan


@pytest.mark.parametrize("library", ["scipy", "torch"])
@pytest.mark.parametrize("part", ["data", "indices"])
def test_an_operator_that_is_changed_in_place_is_read_again(library, part):
    own = a = operands()[0]
    x = operands()[1]
    if library == "torch":
        torch = pytest.importorskip("torch")
        parts = map(torch.from_numpy, (a.indptr, a.indices, a.data))
        own = torch.sparse_csr_tensor(*parts, a.shape, check_invariants=False)
    before, y = verify.Filter(own, x, [0, 1]), a @ x
    getattr(a, part)[0] += 1
    verify.assert_accurate(after := verify.Filter(own, x, [0, 1]), a @ x)
    verify.assert_accurate(before, y)
    assert verify.check(after, y).verdict == "fail"


def test_nothing_outlives_the_operator():
    gc.collect()
    count, (a, x) = len(kept._TABLES), operands()
    verify.assert_accurate(verify.Filter(a, x, [1, 1, 1]), x + a @ (x + a @ x))
    assert len(kept._TABLES) > count
    del a
    gc.collect()
    assert len(kept._TABLES) == count
