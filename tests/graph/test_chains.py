"""Fused rules give what the same rules give in NumPy, and chains what their steps give."""

import numpy as np
import pytest

from tests.support.random_graphs import Maker
from verify.backends import fusion
from verify.graph import interpreter, nodes, schedule
from verify.graph.rounding import Doubts
from verify.numerics.arrays import host

SEEDS = range(60)


def enclosures(backend):
    for seed in SEEDS:
        doubts = Doubts()
        (value,) = interpreter.enclose(Maker(seed).graph(), backend, doubts=doubts)
        yield value.moved(host).filled(), doubts.may_overflow, sorted(doubts.steps)


@pytest.mark.long
def test_a_chain_has_the_bits_of_its_steps(backend, monkeypatch):
    apart = list(enclosures(backend))
    monkeypatch.setattr(schedule, "_CHAINED", 1)
    monkeypatch.setattr(nodes, "_KEPT_NODES", 0)
    np.testing.assert_equal(list(enclosures(backend)), apart)


def test_a_fused_rule_gives_what_numpy_gives(backend, monkeypatch):
    """Their functions differ in the last bits, and a few graphs amplify that."""

    def foreign(*_, **__):
        raise fusion._Foreign

    compiled, alike = list(enclosures(backend)), 0
    monkeypatch.setattr(fusion, "_call", foreign)
    for (ours, *doubts), (theirs, *others) in zip(compiled, enclosures(backend), strict=True):
        with np.errstate(invalid="ignore"):
            assert not np.any(abs(ours[0] - theirs[0]) > ours[2] + theirs[2])
        pairs = zip(ours[2:], theirs[2:], strict=True)
        alike += doubts == others and all(np.allclose(a, b, 1e-6, 0) for a, b in pairs)
    assert alike >= len(SEEDS) - 2
