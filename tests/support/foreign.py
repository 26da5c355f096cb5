"""Other people's ways to evaluate a filter in binary64, all of them correct."""

import numpy as np

from tests.support import exact


def _rounded(polynomial, channels, degree=None):
    terms = exact.coefficients(polynomial, channels)
    return [c.astype(float) for c in terms[: None if degree is None else degree + 1]]


def _horner(times, e, terms, x, dx):
    value, slope = 0 * x, 0 * x
    for c in reversed(terms):
        value, slope = x @ c.T + times(value), times(slope) + (e @ value + dx @ c.T)
    return value, slope


def _powers(times, e, terms, x, dx):
    value, slope = x @ terms[0].T, dx @ terms[0].T
    for c in terms[1:]:
        x, dx = times(x), times(dx) + e @ x
        value, slope = value + x @ c.T, slope + dx @ c.T
    return value, slope


def results(problem, degree):
    """For each way that the problem allows, a name and the list of its outputs."""
    a = problem.operator.toarray()
    e = 0 * a if problem.direction is None else problem.direction.toarray()
    products = {
        "joined": lambda t: lambda y: (a + t * e) @ y,
        "apart": lambda t: lambda y: a[:, ::-1] @ y[::-1] + t * (e @ y),
    }
    lists = {
        "planned": [_rounded(problem.polynomial, problem.channels, degree)],
        "staged": [_rounded(stage, problem.channels) for stage in problem.stages],
    }
    for order in [_horner] if problem.order == "horner" else [_horner, _powers]:
        for product, times in products.items():
            for name, stages in lists.items():
                outputs = []
                for theta in problem.thetas:
                    state = problem.input, np.zeros_like(problem.input)
                    for terms in stages:
                        with np.errstate(all="ignore"):
                            state = order(times(float(theta.value)), e, terms, *state)
                    outputs += state[: problem.parts]
                # The allowance assumes that nothing overflows on the way.
                if order is _horner or np.isfinite(outputs).all():
                    yield f"{order.__name__} {product} {name}", outputs
