"""Judges PyTorch's own result for a reference, and that result scaled by 1.001."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

import verify
from verify.backends.cpu import Cpu
from verify.checking.pipeline import Group, groups
from verify.checking.protocol.problem import Result
from verify.numerics.formats import FLOAT32

SCALE = 1.001
ELEMENTS = 1 << 17  # The size of the largest tensors that the sweeps aim at.
# Scaling leaves a result right unless it makes the error this many times as large. It does nothing
# to zeros, and next to nothing to the noise that is left where terms cancel.
_WORSE = 10


def objection(
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any] | None = None,
    backward: bool = False,
    unmoved: list[str] | None = None,
) -> str | None:
    """None if each output passes, and if no float32 output passes once it is scaled.

    The names of those that scaling leaves right are added to `unmoved`.
    """
    problem = verify.Reference(function, args, kwargs, backward=backward)
    results, specs = problem._calls.run(function, None), problem._case.problem.outputs
    blank = None
    for group in groups(problem._case, Cpu()):
        (result,), (spec,) = results[group.parts], specs[group.parts]
        judge = group.judge._replace(is_external=True)
        ruling = judge.settle(group.truth, [result])[0].ruling
        if ruling.verdict == "undecided" and np.isnan(result.values).all():
            blank = f"all NaN: {spec.name}"
            continue
        if ruling.verdict != "pass":
            return f"{ruling.verdict}: {spec.name}: {ruling.reason}"
        scaled = _scaled(group, result) if result.kind is FLOAT32 else None
        if result.kind is FLOAT32 and not scaled and unmoved is not None:
            unmoved.append(spec.name + ("" if result.values.any() else ", all zeros"))
        if scaled and judge.settle(group.truth, [scaled])[0].ruling.verdict == "pass":
            return f"lenient: {spec.name} passes when it is scaled by {SCALE}"
    return blank


def _scaled(group: Group, result: Result) -> Result | None:
    """None if it is still right."""
    truth = group.truth.references[0].balls.high
    with np.errstate(all="ignore"):
        scaled = FLOAT32.round(result.values * SCALE)
        is_finite = np.isfinite(result.values)
        before, after = (np.abs(y - truth)[is_finite].sum() for y in (result.values, scaled))
    return result._replace(values=scaled) if after > _WORSE * before else None
