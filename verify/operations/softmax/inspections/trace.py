"""Checks the stamps of a traced build against the dependencies of its phases."""

import itertools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from verify.checking.certificate import Verdict
from verify.operations.softmax.plan.variants import Variant


class Phase(NamedTuple):
    number: int  # Its place in the trace.
    name: str
    is_of_rows: bool  # Only a row's first tile runs it.
    needs_row: bool  # It needs every tile of the phase before it, and not only its own.


def phases(variant: Variant, is_rms: bool) -> list[Phase]:
    if variant.source == "unfused":
        steps = enumerate(variant.steps)
        return [
            Phase(n, s.function, s.is_of_rows, True) for n, s in steps if is_rms or not s.is_of_rms
        ]
    return [Phase(n, name, False, n + variant.redoes < 3) for n, name in enumerate("ABC")]


def checked(stamps: NDArray[Any], listed: list[Phase]) -> tuple[Verdict, str, dict[str, Any]]:
    """`stamps` has a count, a start and an end, by phase, row and tile."""
    expected = np.zeros(stamps.shape[:3], bool)
    spans = {}
    for phase in listed:
        expected[phase.number, :, : 1 if phase.is_of_rows else None] = True
        spans[phase] = stamps[phase.number, :, : 1 if phase.is_of_rows else None, 1:]
    names = {phase.number: phase.name for phase in listed}
    figures: dict[str, Any] = {
        phase.name: {
            "first_start": own[..., 0].min(1).tolist(),
            "last_end": own[..., 1].max(1).tolist(),
        }
        for phase, own in spans.items()
    }
    counts, starts, ends = np.moveaxis(stamps, -1, 0)
    if len(wrong := np.argwhere(counts != expected)):
        number, row, tile = wrong[0]
        place = f"phase {names.get(number, number)} of row {row}, tile {tile}"
        return "fail", f"{place} ran {counts[number, row, tile]} times", figures
    if len(wrong := np.argwhere(expected & (ends <= starts))):
        number, row, tile = wrong[0]
        return "fail", f"phase {names[number]} of row {row}, tile {tile} did not end", figures
    for before, phase in itertools.pairwise(listed):
        ready = spans[before][..., 1]
        early = spans[phase][..., 0] < (ready.max(1, keepdims=True) if phase.needs_row else ready)
        if early.any():
            row, tile = np.argwhere(early)[0]
            place = f"phase {phase.name} of row {row}, tile {tile}"
            reason = f"{place} began before {before.name} ended ({int(early.sum()):,} such)"
            return "fail", reason, figures
    return "pass", f"{int(expected.sum()):,} phases of tiles ran once each, and in order", figures
