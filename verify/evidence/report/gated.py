"""A gate's outcome as `verify gate --json` writes it, and what changed in each case."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from msgspec import Struct

from verify.checking.certificate import Certificate, Output
from verify.evidence.gate.causes import CAUSES
from verify.text import upper

STATES = ("red", "allowed", "green")  # The worst first.


class Cause(Struct, frozen=True):
    cause: str
    detail: str
    red: bool

    def __post_init__(self) -> None:
        if self.cause not in CAUSES:
            raise ValueError(f"{self.cause!r} is no cause that this version knows")


class Gated(Struct, frozen=True):
    case: str
    kernel: str
    backend: str
    red: bool
    causes: list[Cause]
    certificate: Certificate[Any] | None
    baseline: Certificate[Any] | None = None

    @property
    def state(self) -> str:
        return "red" if self.red else "allowed" if self.causes else "green"

    def contradictions(self) -> Iterator[str]:
        if self.red != any(own.red for own in self.causes):
            yield "its colour is not that of its causes"
        if not (self.causes or (self.certificate and self.certificate.verdict == "pass")):
            yield "it is green, but it did not pass"


class Gate(Struct, frozen=True):
    red: bool
    cases: list[Gated]
    accept: str | None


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
