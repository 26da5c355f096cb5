"""Replays one graph while the input in its buffer changes, and checks every result.

A partial sum or a barrier's count that is left over from the replay before is then wrong.
"""

import random
from dataclasses import replace
from typing import Any

import numpy as np

from verify.backends.base import Gpu
from verify.checking.certificate import Verdict
from verify.checking.judge.outputs import Judge
from verify.checking.results import as_stored
from verify.numerics.arrays import DeviceArray, host
from verify.operations.softmax.kernels.dispatch import Dispatcher
from verify.operations.softmax.problem import Softmax
from verify.operations.softmax.truth import SoftmaxTruth

REPLAYS, INPUTS = 1000, 8


class Stress:
    def __init__(self, problem: Softmax, gpu: Gpu) -> None:
        """Each input is the case's, rotated and scaled, so that every partial result differs.

        Our kernels keep to the passing depth, so it is declared here, and an error past it fails.
        """
        depth, rescales = problem.orders[0]
        problem = replace(problem, depth=max(depth, 1), rescales=rescales)
        self._problem = problem
        self._inputs, self._truths = list[DeviceArray](), list[SoftmaxTruth]()
        x = gpu.upload(problem.input)
        for n in range(INPUTS):
            changed = np.roll(x, n * (problem.width // 11 + 1), axis=1) * (1 - n / 16)
            stored = host(problem.storage.round(changed))
            other = replace(problem, values=stored, is_stored=True)
            self._truths.append(SoftmaxTruth(other, gpu))
            self._inputs.append(gpu.upload(stored.astype(problem.storage.dtype)))

    def _verdict(self, which: int, y: DeviceArray) -> Verdict:
        (reference,), (result,) = self._truths[which].references, as_stored(self._problem, [y])
        return Judge(self._problem, None, 0).examine(result, reference).ruling.verdict

    def run(self, apply: Dispatcher) -> tuple[Verdict, str, dict[str, Any]]:
        """A result is judged by the enclosure, unless it has the bits of one that has passed."""
        x = self._inputs[0].copy()
        y, passed = np.empty_like(x), dict[int, DeviceArray]()
        bits, launches = y.view(f"u{y.itemsize}"), apply.route(x, y).launches
        assert launches
        replay = launches.graph(x.data.ptr, y.data.ptr)

        def check(which: int) -> Verdict:
            if which in passed and bool((bits == passed[which]).all()):
                return "pass"
            if (verdict := self._verdict(which, y)) == "pass":
                passed[which] = bits.copy()
            return verdict

        which, order = 0, random.Random(0)
        for count in range(1, REPLAYS + 1):
            which = (which + order.randrange(1, INPUTS)) % INPUTS
            x[...] = self._inputs[which]
            y.view(np.uint8).fill(0xFF)
            replay()
            if (verdict := check(which)) != "pass":
                return verdict, f"replay {count}, on input {which}: {verdict}", {"replays": count}
        bits[-1, int(bits[-1].argmax())] ^= 1 << (self._problem.storage.precision - 1)
        control = check(which)  # That halved or doubled a largest element, so it must fail.
        figures = {"replays": REPLAYS, "inputs": INPUTS, "spoiled": control}
        if control != "fail":
            return "undecided", "a spoiled output did not fail", figures
        return "pass", f"{REPLAYS:,} replays over {INPUTS} inputs; a spoiled output fails", figures
