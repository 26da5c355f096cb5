"""Small inputs on which the usual mistakes of a softmax show, whatever the order of its sums."""

from dataclasses import replace

import numpy as np

from verify.checking.protocol.plan import Probe
from verify.operations.rowwise.shrinking import on_other_input
from verify.operations.softmax.families import FAMILIES
from verify.operations.softmax.problem import EMPTY_MERGES, Softmax

_PROBES = {
    "one element": ("uniform", 1, 1),
    "seven columns": ("uniform", 2, 7),
    "many rows": ("uniform", 133, 33),
    "odd width": ("uniform", 3, 257),
    "constant rows": ("constant", 2, 513),
    "one spike": ("spike", 3, 1031),
    "a large offset": ("offset", 2, 300),
    "tiny values": ("tiny", 2, 300),
    "mass in the tail": ("tail", 2, 8193),
    "whole tiles": ("uniform", 2, 4096),
    "masked tiles": ("masked", 2, 20011),
}
_WIDEST = 1 << 20


def probes(problem: Softmax) -> list[Probe]:
    """Each probe has its own allowance. None is exact, since even exp(0) may be off."""
    listed, storage, random = dict(_PROBES), problem.storage, np.random.default_rng(0)
    if problem.epsilon:
        del listed["masked tiles"]
    if problem.width <= _WIDEST:
        listed["the case's width"] = ("tail", min(problem.rows, 2), problem.width)
    found, declared = [], problem.rescales or 0
    for name, (family, rows, width) in listed.items():
        x = storage.round(FAMILIES[family](random, (rows, width), storage))
        # At another width a kernel may rescale more often, so a large declared count is raised.
        rescales = declared + width if declared > EMPTY_MERGES else None
        found.append(Probe(name, on_other_input(replace(problem, rescales=rescales), x), None))
    return found
