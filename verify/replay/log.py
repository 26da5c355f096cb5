"""What a replay finds."""

import struct
from dataclasses import dataclass, field
from typing import Any

Json = Any  # Read from a packet, and so not yet known to have any shape.

# What a value of the wrong shape raises when it is used.
MALFORMED = (
    ArithmeticError,
    AttributeError,
    LookupError,
    RecursionError,
    TypeError,
    ValueError,
    struct.error,
)


def in_words(error: Exception) -> str:
    return f"it lacks {error}" if isinstance(error, KeyError) else str(error)


class Unreadable(Exception):
    """This is no packet, or one of a newer format."""


@dataclass
class Log:
    """Of one certificate, or of the packet's files."""

    name: str
    faults: list[str] = field(default_factory=list)
    left: list[str] = field(default_factory=list)  # What could not be rechecked.
    verdict: str = ""  # As the certificate states it.
    rows: int = 0  # Whose truth was recomputed, over all outputs.
    parts: int = 0  # Further rows, which were too large to recompute but were rechecked in part.
    repeated: str = ""  # What a full replay has made anew.

    def require(self, holds: object, fault: str) -> None:
        if not holds and fault not in self.faults:
            self.faults.append(fault)

    def leave(self, what: str) -> None:
        if what not in self.left:
            self.left.append(what)
