"""Other people's ways to evaluate a filter, all correct, in an emulation of any arithmetic."""

import itertools

import numpy as np

from tests.support import exact


class Machine:
    """Every operation rounds to the accumulator. `keep` says whether each result is then stored."""

    def __init__(self, arithmetic, keep):
        self.arithmetic, self.keep = arithmetic, keep

    def _to(self, kind, values):
        near = kind.round(np.asarray(values, dtype=float))
        return np.where(abs(near) < kind.tiny, 0.0, near) if self.arithmetic.flush else near

    def stored(self, values):
        return self._to(self.arithmetic.storage, values)

    def _op(self, values):
        return self._to(self.arithmetic.accumulate, values)

    def _kept(self, values):
        return self.stored(values) if self.keep else values

    def plus(self, a, b):
        return self._kept(self._op(self._op(a) + self._op(b)))

    def scaled(self, factor, a):
        return self._kept(self._op(self._op(factor) * self._op(a)))

    def product(self, a, b):
        total = 0.0
        for column, row in zip(self._op(a).T, self._op(b), strict=True):
            total = self._op(total + self._op(np.outer(column, row)))
        return self._kept(total)


def _horner(m, times, e, terms, x, dx):
    value, slope = 0 * x, 0 * x
    for c in reversed(terms):
        slope = m.plus(m.plus(times(slope), m.product(e, value)), m.product(dx, c.T))
        value = m.plus(m.product(x, c.T), times(value))
    return value, slope


def _powers(m, times, e, terms, x, dx):
    value, slope = m.product(x, terms[0].T), m.product(dx, terms[0].T)
    for c in terms[1:]:
        x, dx = times(x), m.plus(times(dx), m.product(e, x))
        value, slope = m.plus(value, m.product(x, c.T)), m.plus(slope, m.product(dx, c.T))
    return value, slope


def _operator(m, a, e, theta, way):
    return {
        "joined": lambda y: m.product(m.plus(a, m.scaled(theta, e)), y),
        "apart": lambda y: m.plus(m.product(a[:, ::-1], y[::-1]), m.scaled(theta, m.product(e, y))),
        "theta first": lambda y: m.plus(m.product(a, y), m.product(e, m.scaled(theta, y))),
    }[way]


def results(problem, degree):
    """For each way that the problem allows, a name and the list of its outputs."""
    arithmetic, sloped = problem.arithmetic, problem.direction is not None
    lists = {"planned": [exact.coefficients(problem.polynomial, problem.channels)[: degree + 1]]}
    lists["staged"] = [exact.coefficients(stage, problem.channels) for stage in problem.stages]
    for order, way, name, keep in itertools.product(
        [_horner] if problem.order == "horner" else [_horner, _powers],
        ["joined", "apart", "theta first"] if sloped else ["apart"],
        lists,
        [True] if arithmetic.storage is arithmetic.accumulate else [True, False],
    ):
        m, outputs = Machine(arithmetic, keep), []
        with np.errstate(all="ignore"):
            a = m.stored(problem.operator.toarray())
            e = m.stored(problem.direction.toarray()) if sloped else 0 * a
            for theta in problem.thetas:
                times = _operator(m, a, e, m.stored(float(theta.value)), way)
                state = m.stored(problem.input), np.zeros_like(problem.input)
                for terms in lists[name]:
                    state = order(m, times, e, [m.stored(c.astype(float)) for c in terms], *state)
                outputs += map(m.stored, state[: problem.parts])
        # The allowance assumes that nothing overflows on the way.
        if np.isfinite(outputs).all():
            yield f"{order.__name__}, {way}, {name}, keep={keep}", outputs
