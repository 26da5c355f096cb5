"""The registry of operations. A new operation is a folder here, and its name below."""

import importlib
from typing import TYPE_CHECKING, Any, cast

from verify.errors import unknown

if TYPE_CHECKING:
    from verify.protocol import Operation

FOLDERS = {"filter": "filter", "scan": "scan", "softmax": "softmax", "rms-softmax": "softmax"}
NAMES = tuple(FOLDERS)


def recheck_module(name: str) -> str:
    """Where an operation's part of the replay starts. Importing it loads none of the prover."""
    return f"{__name__}.{FOLDERS[name]}.replay.recheck"


def rechecks() -> dict[str, Any]:
    return {
        name: getattr(importlib.import_module(recheck_module(name)), f"recheck_{folder}")
        for name, folder in FOLDERS.items()
    }


def find(name: str) -> "Operation":
    if name not in NAMES:
        raise unknown("operation", name, NAMES)
    return cast("Operation", importlib.import_module(f"{__name__}.{FOLDERS[name]}.operation"))
