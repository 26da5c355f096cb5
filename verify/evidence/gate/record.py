"""A gate's outcome as `verify gate --json` writes it, and as the report reads it."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from verify.checking.certificate import Certificate
from verify.evidence.gate.causes import CAUSES

STATES = ("red", "allowed", "green")  # The worst first.


class Cause(Struct, frozen=True):
    cause: str
    detail: str
    red: bool

    def __post_init__(self) -> None:
        if self.cause not in CAUSES:
            raise ValueError(f"{self.cause!r} is no cause that this version knows")

    @property
    def label(self) -> str:
        return self.cause if self.red else f"{self.cause} (allowed)"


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


class Gate(Struct, frozen=True, kw_only=True):
    red: bool
    cases: list[Gated]
    uncertified: list[str] = []
    accept: str | None
