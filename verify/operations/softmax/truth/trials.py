"""Trial runs of a softmax: serial sums, and an exp that errs by as much as is declared."""

import math

import numpy as np

from verify.numerics.arrays import Floats
from verify.numerics.emulation import Emulation, scattered
from verify.operations.softmax.problem import Softmax


def trial_softmax(problem: Softmax, machine: Emulation, x: Floats, number: int) -> Floats:
    """The run's number decides where the sums begin, their direction, and the errors of exp."""
    computed, width, random = machine.computed, problem.width, np.random.default_rng(number)
    of_exp = 2 * float(problem.exp_ulps) * problem.arithmetic.accumulate.unit

    def ordered(terms: Floats) -> Floats:
        turned = np.roll(terms, int(scattered(number // 2) * width), axis=1)
        return turned[:, ::-1] if number % 2 else turned

    def total(terms: Floats) -> Floats:
        return machine.running_sums(terms)[:, -1:]

    log2e = computed(math.log2(math.e))
    if problem.epsilon:
        mean = computed(total(ordered(computed(x * x))) / width)
        root = computed(np.sqrt(computed(mean + computed(float(problem.epsilon)))))
        x = computed(computed(x * computed(1 / root)) * log2e)
        arguments = computed(x - x.max(axis=1, keepdims=True))
    else:
        arguments = computed(computed(x - x.max(axis=1, keepdims=True)) * log2e)
    powers = computed(np.exp2(arguments) * (1 + of_exp * random.uniform(-1, 1, width)))

    # An online kernel rescales its sum at each new maximum, and on a ramp always by one factor.
    rises = np.diff(np.maximum.accumulate(ordered(x), axis=1), append=-np.inf) > 0
    rescales = np.minimum(rises[:, ::-1].cumsum(axis=1)[:, ::-1], problem.orders[0].rescales)
    terms = computed(ordered(powers) * (1 + of_exp * random.uniform(-1, 1) * rescales))
    return computed(powers * computed(1 / total(terms)))
