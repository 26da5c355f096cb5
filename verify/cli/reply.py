"""What a command hands back to be printed."""

import json
from typing import NamedTuple

import msgspec

STATUS = {"pass": 0, "fail": 1, "undecided": 3}


class Reply(NamedTuple):
    lines: list[str]
    status: int = 0
    is_error: bool = False


def as_json(value: object) -> list[str]:
    """Strict JSON, in ASCII."""
    return json.dumps(msgspec.to_builtins(value), indent=2, allow_nan=False).splitlines()
