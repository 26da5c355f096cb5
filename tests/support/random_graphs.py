"""Seeded random graphs over every primitive, and the verdict on a correct kernel for each.

`python -m tests.support.random_graphs START STOP` counts the verdicts over those seeds.
"""

import sys
from collections import Counter

import numpy as np

from tests.support.emulator import Kernel
from verify.backends.cpu import Cpu
from verify.checking import pipeline
from verify.checking.case import Case
from verify.checking.protocol.problem import Result
from verify.checking.results import Results
from verify.graph import formulas
from verify.graph.builder import Builder
from verify.graph.nodes import FUNCTIONS, Convolution
from verify.graph.rounding import Declared
from verify.graph.symbols import Symbol, constant, working
from verify.numerics.formats import BFLOAT16, FLOAT8_E4M3FN, FLOAT16, FLOAT32, FLOAT64
from verify.operations.reference.operation import OPERATION
from verify.operations.reference.problem import TracedProblem
from verify.operations.reference.trace import Trace, TracedOutput


def awkward(rng, shape, kind):
    """Mostly normal numbers; else of one sign, constant, whole, sparse, spread or subnormal."""
    x = rng.normal(size=shape)
    ways = [
        *[x] * 5,
        rng.uniform(size=shape),
        np.full(shape, rng.normal()),
        np.rint(2 * x),
        x * (rng.random(shape) < 0.4),
        x * 10 ** rng.uniform(-2, 1.5, shape),
        x + 30,
        x * kind.tiny,
    ]
    return kind.round(np.asarray(ways[rng.integers(len(ways))]))


class Maker:
    def __init__(self, seed):
        self.rng, self.builder = np.random.default_rng(seed), Builder()
        self.kind = self.pick([FLOAT32, FLOAT32, BFLOAT16, FLOAT16, FLOAT64])
        self.pool = [self.input((self.length(), self.length(12)))]

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def length(self, most=5):
        return int(self.rng.integers(1, most + 1))

    def input(self, shape):
        kind = FLOAT8_E4M3FN if self.kind is BFLOAT16 and self.rng.random() < 0.1 else self.kind
        name = f"x{len(self.builder.nodes)}"
        number = self.builder.input(name, awkward(self.rng, shape, kind), kind)
        return Symbol(self.builder, number, working(self.kind))

    def like(self, x):
        earlier = [
            own
            for own in self.pool
            if all(n in (1, m) for n, m in zip(own.shape, x.shape, strict=True))
        ]
        return self.pick([self.pick(earlier), self.input(x.shape), x.lifted(self.rng.normal())])

    def convolved(self, x):
        groups, size = self.pick([g for g in (1, 2) if x.shape[0] % g == 0]), self.length(3)
        stride, dilation, pad = self.length(2), self.length(2), self.length(2) + size
        tie = Convolution(self.pick("yxw"), (stride,), (pad,), (dilation,), groups)
        count = (x.shape[1] + 2 * pad - dilation * (size - 1) - 1) // stride + 1
        shapes = {"x": (1, *x.shape), "w": (2, x.shape[0] // groups, size), "y": (1, 2, count)}
        if tie.result == "x":
            given = [self.input(shapes["w"]), self.input(shapes["y"]) * x.max(0, 1)]
        else:
            given = [x.reshape(1, *x.shape), self.input(shapes["w" if tie.result == "y" else "y"])]
        found = formulas.convolution(tie, shapes[tie.result], *given)
        return found.reshape(-1, found.shape[-1])

    def grow(self):
        x, axis, rng = (
            self.pool[-1] if self.rng.random() < 0.7 else self.pick(self.pool),
            self.pick([0, 1]),
            self.rng,
        )
        places = constant(self.builder, rng.integers(x.shape[axis], size=x.shape))
        mask = constant(self.builder, rng.random(x.shape) < 0.3)
        lowest = self.pick([-np.inf, -self.kind.largest, -1e4])
        ways = [
            lambda: x + self.like(x),
            lambda: x - self.like(x),
            lambda: x * self.like(x),
            lambda: x / self.like(x),
            lambda: x.function(self.pick(FUNCTIONS)),
            lambda: abs(x).function(self.pick(["sqrt", "log", "log1p"])),
            lambda: x.maximum(self.like(x)),
            lambda: x.minimum(0),
            lambda: (x < self.like(x)).where(x, self.like(x)),
            lambda: formulas.equal(x, x.max(axis) if axis else self.like(x)).where(self.like(x), x),
            lambda: formulas.at_most(x, self.like(x)).sum(axis).to(self.kind),
            lambda: (x * 4).apply(self.pick(["floor", "rint"])),
            lambda: x.sum(axis),
            lambda: x.max(axis),
            lambda: x.cumsum(axis),
            lambda: x - formulas.mean(x, axis),
            lambda: formulas.matmul(x, self.input((x.shape[1], self.length()))),
            lambda: formulas.matmul(x, x.swap(0, 1), self.input((1, x.shape[0]))),
            lambda: self.convolved(x),
            lambda: formulas.softmax(x, axis),
            lambda: formulas.softmax(x + mask.where(x.lifted(lowest), 0), axis),
            lambda: formulas.log_softmax(x, axis),
            lambda: formulas.sort(x, axis, True, True)[0],
            lambda: self.input(x.shape).gather(formulas.argmax(x, axis), axis),
            lambda: self.input(x.shape).scatter_add(formulas.argmax(x, axis), x.sum(axis), axis),
            lambda: self.input(x.shape).scatter_add(places, x, axis),
            lambda: x.gather(places, axis),
            lambda: formulas.product(x, axis),
            lambda: formulas.concatenate([x.narrow(axis, 0, 1), x], axis).swap(0, 1),
        ]
        found = self.pick(ways)()
        found = found.reshape(*[1] * (2 - found.ndim), *found.shape)
        self.pool.append(found.to(self.kind) if rng.random() < 0.5 else found)

    def graph(self):
        for _ in range(self.length(7)):
            self.grow()
        return self.builder.finish([self.pool[-1].to(self.kind).number])


def case_of(graph, kinds, own, declared=Declared()):  # noqa: B008
    outputs = [TracedOutput(f"y{n}", *pair) for n, pair in enumerate(zip(kinds, own, strict=True))]
    problem = TracedProblem("a graph", Trace(graph, outputs, [], None, "inputs"), declared)
    return Case("a graph", OPERATION, problem)


def results_of(case, values):
    pairs = zip(case.problem.outputs, values, strict=True)
    return Results(
        [Result(y.reshape(spec.matrix), spec.format) for spec, y in pairs], [], is_external=True
    )


def random_case(seed):
    """With a correct kernel's results. Another such kernel stands for the reference's own run."""
    maker = Maker(seed)
    graph, kind, flush = maker.graph(), maker.kind, seed % 8 == 0
    own, result = ([kind.round(Kernel([seed, n], flush).run(graph)[0])] for n in (1, 2))
    case = case_of(graph, [kind], own, Declared(flush=flush))
    return case, results_of(case, result)


def verdict_of(seed, backend):
    case, results = random_case(seed)
    return pipeline.verdict(case, backend, results)


if __name__ == "__main__":
    counts = Counter()
    for seed in range(*map(int, sys.argv[1:3])):
        counts[verdict := verdict_of(seed, Cpu())] += 1
        if verdict in ("fail", "suspect"):
            print(seed, verdict, flush=True)
    print(dict(counts))
