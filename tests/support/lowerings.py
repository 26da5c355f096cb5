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
    """The function is run again, for real, so a fault in how it was traced shows too."""
    problem = verify.Reference(function, args, backward=backward)
    trace, theirs = problem._case.problem.trace, problem._calls.run(function, None)
    json.dumps(trace.graph.nodes)  # As a witness holds them.
    values = interpreter.enclose(trace.graph, Cpu())
    assert len(theirs) == len(trace.outputs)
    for output, value, result in zip(trace.outputs, values, theirs, strict=False):
        ours = value.high.reshape(result.values.shape)
        np.testing.assert_allclose(ours, result.values, 1e-10, 1e-12, err_msg=output.name)
    assert not any(guard.high.any() for guard in values[len(theirs) :])
