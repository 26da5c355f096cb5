"""Holds the graph of a reference in float64 to what its own library gives."""

import json

import numpy as np

import verify
from verify.backends.cpu import Cpu
from verify.graph import interpreter


def drawn(*given):
    """A normal array for each shape. Anything else is kept."""
    random = np.random.default_rng(0)
    return [random.standard_normal(own) if type(own) is tuple else own for own in given]


def assert_lowered(function, args, backward=False):
    trace = verify.Reference(function, args, backward=backward)._case.problem.trace
    json.dumps(trace.graph.nodes)  # As a witness holds them.
    values = interpreter.enclose(trace.graph, Cpu())
    for (name, _, own), value in zip(trace.outputs, values, strict=False):
        np.testing.assert_allclose(value.high.reshape(own.shape), own, 1e-10, 1e-12, err_msg=name)
    assert not any(guard.high.any() for guard in values[len(trace.outputs) :])


def each(names, module=np, **options):
    """One function that applies all those of these names."""
    return lambda *args: [getattr(module, name)(*args, **options) for name in names.split()]
