"""Where a failure lies, and what may have caused it. These are hints, and decide nothing."""

import math
from collections.abc import Iterable

import numpy as np

from verify.checking.protocol.plan import Fault
from verify.checking.protocol.problem import OutputSpec
from verify.numerics.arrays import Floats, Indices
from verify.numerics.formats import BFLOAT16, FLOAT32, FLOAT64, Format
from verify.text import counted

_LISTED = 8
_WIDE = 64
_PERIODS = (*range(2, 65), 96, 128, 192, 256, 512, 1024, 2048, 4096)
_EXPLAINED = 0.1  # A cause leaves at most this much of the error's norm.
_WIDESPREAD = 0.25
_NOISE_RANGE = (1 / 30, 4)  # Of the error, over that of a kernel which loses precision throughout.
_ROUGH = 1 / 4
_DISTINCT = 1.25  # A fault is named only if its noise is so many times that of no fault.
_ALIKE = 2  # Of the faults whose noise is within this factor of the error, the first is named.


def clusters(outside: Indices, spec: OutputSpec) -> list[str]:
    """Where the failing elements lie along each axis, and any period that they have."""
    if len(outside) < 2:
        return []
    if len(spec.shape) > 2 or spec.axes:
        return _along_axes(outside, spec)
    height, width = spec.matrix
    rows, columns = (np.flatnonzero(np.bincount(at)) for at in np.divmod(outside, width))
    found = [f"in {_span(rows, height, 'row')}", f"in {_span(columns, width, 'column')}"]
    period = _period(rows, "row") or (width > _WIDE and _period(columns, "column"))
    if not period and len(rows) > _LISTED and len(columns) == width > 1:
        period = _period(outside, "flat index")
    return [*found, period] if period else found


def _along_axes(outside: Indices, spec: OutputSpec) -> list[str]:
    found, periods = [], []
    for axis, at in enumerate(np.unravel_index(outside, spec.shape)):
        name = spec.axes[axis] if spec.axes else f"axis {axis}"
        places = np.flatnonzero(np.bincount(at))
        found.append(f"along {name}, at {_span(places, spec.shape[axis], 'position')}")
        periods.append(_period(places, f"the position along {name}"))
    return [*found, *filter(None, periods)]


def _span(places: Indices, count: int, noun: str) -> str:
    first, last = int(places[0]), int(places[-1])
    if len(places) == count:
        return f"every {noun}"
    if len(places) == 1:
        return f"{noun} {first}"
    if len(places) > 2 and last - first + 1 == len(places):
        return f"{noun}s {first} to {last}" + (" (the last)" if last == count - 1 else "")
    if len(places) <= _LISTED:
        return f"{noun}s {', '.join(map(str, places))}"
    return f"{len(places):,} of {counted(count, noun)}, from {first} to {last}"


def _period(places: Indices, noun: str) -> str | None:
    """The period whose residues are fewest, if chance would have filled many more."""
    if len(places) < 4:
        return None
    if (step := int(np.gcd.reduce(np.diff(places)))) > 1 and step ** min(len(places) - 1, 9) > 500:
        return f"with period {step}: {noun} mod {step} is {places[0] % step}"
    sample, best, found = places[:100_000], 0.55, None
    for period in _PERIODS:
        if sample[-1] - sample[0] < 4 * period:
            break
        residues = np.flatnonzero(np.bincount(sample % period))
        if len(sample) >= 8 * len(residues) and len(residues) / period < 0.9 * best:
            best, listed = len(residues) / period, _span(residues, period, "residue")
            found = f"with period {period}: {noun} mod {period} is in {listed}"
    return found


def causes(
    output: Floats,
    truth: Floats,
    outside: Indices,
    storage: Format,
    planted: Iterable[tuple[Fault, Floats]],
) -> list[str]:
    """`planted` holds what each planted fault gives on the same input."""
    wrong = output.reshape(-1)[outside]
    if not np.isfinite(wrong).all():
        return ["unwritten cells, a read out of bounds, or an intermediate result that overflowed"]
    if len(wrong) and not wrong.any() and np.abs(truth.reshape(-1)[outside]).max() < storage.tiny:
        return ["flushed subnormals (if that is meant, declare flush = true)"]
    found = []
    if len(wrong) and (wrong == wrong[0]).all() and (len(wrong) > 2 or wrong[0] == 0):
        found.append(f"unwritten cells: every failing element is {wrong[0]}")
    with np.errstate(all="ignore"):
        unit = max(np.abs(output).max(), np.abs(truth).max())
        output_of_1, truth_of_1 = output / unit, truth / unit
        error = _norm(output_of_1 - truth_of_1)
        factor = (output_of_1 * truth_of_1).sum() / np.square(truth_of_1).sum()
        if (
            (len(wrong) or output.size) > 2
            and not found
            and _norm(output_of_1 - factor * truth_of_1) < _EXPLAINED * error
        ):
            found.append(f"a wrong factor: it is the truth times {factor:.15g}")
        noise, ordinary = dict[str, float](), np.float64(0)
        for fault, result in planted:
            own = result / unit - truth_of_1
            if fault.is_right:
                ordinary = _norm(own)
                if fault.cause and not found and error <= _ALIKE * ordinary:
                    return [fault.cause]
            elif _norm(output_of_1 - result / unit) < _EXPLAINED * error:
                found.append(f"{fault.cause}: it matches that fault's result")
            elif fault.is_noise and _norm(own) > _DISTINCT * ordinary:
                ratio = error / _norm(own)
                is_spread = _roughness(output_of_1 - truth_of_1, own) > _ROUGH * ratio
                if _NOISE_RANGE[0] < ratio < _NOISE_RANGE[1] and is_spread:
                    noise[fault.cause] = max(ratio, 1 / ratio, _ALIKE)
    widespread = not len(wrong) or len(wrong) > _WIDESPREAD * output.size
    if widespread and (digits := _digits(output, storage)):
        return [*found, f"it was written with only {digits} significant digits"]
    if (
        storage.contains(FLOAT32)
        and BFLOAT16.holds(output)
        and not BFLOAT16.holds(truth)
        and len(np.unique(output.flat[:200])) > 8
    ):
        return [*found, "bfloat16 precision: every value is a bfloat16 number"]
    if noise and not found:
        found.append(f"{min(noise, key=noise.__getitem__)}: the error has that size")
    if storage is FLOAT64 and FLOAT32.holds(output) and not FLOAT32.holds(truth) and output.any():
        found.append("float32 precision: every value is a float32 number")
    return found


def _norm(values: Floats) -> np.float64:
    return np.float64(np.sqrt(np.square(values).sum()))


def _roughness(errors: Floats, noise: Floats) -> float:
    """How much neighbours' errors typically differ, over the same for this noise.

    A fault in one tile, or one that shifts whole blocks, leaves most neighbours alike.
    """
    found, expected = (np.abs(np.diff(own.reshape(-1))) for own in (errors, noise))
    where = expected > 0
    return float(np.median(found[where]) / np.median(expected[where])) if where.any() else 0.0


def _digits(output: Floats, storage: Format) -> int | None:
    """How many decimal digits the values have, if fewer than the type needs."""
    sample = np.unique(output.reshape(-1)[:200]).tolist()
    if len(sample) > 8 and not all(
        value == round(value * 1024) / 1024 for value in sample if abs(value) < 1e15
    ):
        for digits in range(1, int(storage.precision * math.log10(2))):
            printed = np.array([float(f"{value:.{digits}g}") for value in sample])
            if ((printed == sample) | (storage.round(printed) == sample)).all():
                return digits
    return None
