"""The registry of operations. A new operation is a folder here, and its name below."""

import importlib
from typing import TYPE_CHECKING, cast

from verify.errors import unknown

if TYPE_CHECKING:
    from verify.protocol import Operation

NAMES = ("filter",)


def find(name: str) -> "Operation":
    if name not in NAMES:
        raise unknown("operation", name, NAMES)
    return cast("Operation", importlib.import_module(f"{__name__}.{name}.operation"))
