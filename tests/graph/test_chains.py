"""Fused rules give what the same rules give in NumPy, and chains what their steps give."""

import numpy as np
import pytest

from tests.support.random_graphs import Maker
from verify.backends import fusion
from verify.graph import interpreter
from verify.graph.rounding import Doubts

SEEDS = range(60)


def enclosures(cpu):
    for seed in SEEDS:
        doubts = Doubts()
        (value,) = interpreter.enclose(Maker(seed).graph(), cpu, doubts=doubts)
        yield value.filled(), doubts.may_overflow, sorted(doubts.steps)


@pytest.mark.long
def test_a_chain_has_the_bits_of_its_steps(cpu, monkeypatch):
    apart = list(enclosures(cpu))
    monkeypatch.setattr(interpreter, "_CHAINED", 1)
    np.testing.assert_equal(list(enclosures(cpu)), apart)


def test_a_fused_rule_gives_what_numpy_gives(cpu, monkeypatch):
    """Their functions differ in the last bits, and a few graphs amplify that."""

    def foreign(*_):
        raise fusion._Foreign

    compiled, alike = list(enclosures(cpu)), 0
    monkeypatch.setattr(fusion, "_form", foreign)
    for (ours, *doubts), (theirs, *others) in zip(compiled, enclosures(cpu), strict=True):
        with np.errstate(invalid="ignore"):
            assert not np.any(abs(ours[0] - theirs[0]) > ours[2] + theirs[2])
        pairs = zip(ours[2:], theirs[2:], strict=True)
        alike += doubts == others and all(np.allclose(a, b, 1e-6, 0) for a, b in pairs)
    assert alike >= len(SEEDS) - 2
