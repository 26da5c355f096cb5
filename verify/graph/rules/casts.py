"""A cast leaves the truth alone. A kernel may round there, or not."""

import numpy as np

from verify.backends.fusion import fused
from verify.graph.rounding import RMS, Step, margin, underflow, with_overflow
from verify.graph.rules.rule import Noise, Rule
from verify.graph.values import VAST, Value, choose, known, up
from verify.numerics.arrays import Floats, finite_or_zero
from verify.numerics.formats import FLOAT32, TF32, Format


def _deviation(step: Step, kind: Format, size: Floats) -> Floats:
    relative = RMS * kind.unit * (2 if kind is TF32 else 1)
    found: Floats = np.maximum(relative * size, np.minimum(size, underflow(step, kind) / 3))
    return choose(size < np.inf, found, 0.0)


def rounded(step: Step, kind: Format, x: Value) -> Value:
    """Rounding y to nearest moves it by at most u |y|, or half the least subnormal.

    It also moves it by no more than its distance to any number of the format. Taking zero and the
    largest number for that keeps zeros exact, and masks of the most negative number nearly so.
    """
    _, low, _, reach, variance = x.filled()
    size, is_last = np.abs(x.high), step.is_last and step.node.primitive == "cast"
    most = size + reach
    floor = underflow(step, kind) / (1 if step.declared.flush or kind.itemsize == 8 else 2)
    error = np.minimum(np.maximum(kind.unit * most, floor), most)
    error = np.minimum(error, np.abs(kind.largest - size) + np.abs(low) + reach)
    error = choose(size < np.inf, error, 0.0) * (1 if is_last else margin(kind))
    beyond = with_overflow(step, kind, size, reach, variance)
    variance = variance + np.minimum(_deviation(step, kind, size), error) ** 2
    return x._replace(reach=known(up(reach + error) + beyond), variance=np.fmin(variance, VAST))


def perturbed(step: Step, noise: Noise, kind: Format, x: Floats) -> Floats:
    """A constant is really rounded, since all that use it share its error. So is TF32.

    In a narrow type that matters for any equal numbers. They are rounded at a random scale, so that
    they err alike, and differently in each run.
    """
    if kind is TF32 and step.declared.cuts:
        dropped = (1 << (53 - kind.precision)) - 1
        cut: Floats = (FLOAT32.round(x).view(np.int64) & ~dropped).view(np.float64)
        return cut
    if kind is TF32 or step.follows == ("constant",):
        return kind.round(x)
    if kind.precision >= FLOAT32.precision or step.declared.flush:
        size = np.abs(x)
        return x + noise(x, np.fmin(_deviation(step, kind, size), np.abs(kind.largest - size)))
    scale = 1 - noise(np.ones_like(x, shape=1), 64.0) % 0.5
    return _at_a_scale(x, scale.astype(np.float64), kind=kind)


@fused
def _at_a_scale(x: Floats, scale: Floats, *, kind: Format) -> Floats:
    room = np.abs(kind.largest - np.abs(x))
    return x + finite_or_zero(np.clip(kind.round(x * scale) / scale - x, -room, room))


RULES = {
    "cast": Rule(
        lambda step, x: rounded(step, step.format, x),
        lambda step, noise, x: perturbed(step, noise, step.format, x),
        is_elementwise=True,
    )
}
