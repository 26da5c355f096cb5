"""What changed in each output of a gated case."""

import math
from collections.abc import Callable
from typing import NamedTuple

from verify.checking.certificate import Output
from verify.evidence.gate.record import Gated
from verify.text import upper


class Change(NamedTuple):
    """Of one output."""

    label: str
    figures: list[tuple[str, str]]  # Before and now, for each of `FIGURES`.
    has_same_bits: bool
    growth: float  # Of its relative error, as an estimate.


FIGURES: dict[str, Callable[[Output], str]] = {
    "Relative error": lambda y: upper(y.relative[1]),
    "Largest error": lambda y: upper(y.max_abs[1]),
    "Over the expected limit": lambda y: (
        upper(y.error_over_expected.most) if y.error_over_expected else "none"
    ),
    "Verdict": lambda y: y.verdict,
}


def changes(gated: Gated) -> list[Change]:
    """Of the outputs that the baseline has too."""
    if not (gated.baseline and gated.certificate):
        return []
    before = {output.label: output for output in gated.baseline.outputs}
    pairs = ((before[now.label], now) for now in gated.certificate.outputs if now.label in before)
    return [
        Change(
            now.label,
            [(figure(was), figure(now)) for figure in FIGURES.values()],
            now.sha256 is not None and was.sha256 == now.sha256,
            _growth(was.relative[1], now.relative[1]),
        )
        for was, now in pairs
    ]


def _growth(was: float | None, now: float | None) -> float:
    if was == now:
        return 1.0
    return 0.0 if was is None else math.inf if now is None or not was else now / was
