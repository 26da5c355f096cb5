"""The registry of operations. Another package adds one by an entry point: see docs/structure.md."""

import pkgutil
from importlib.metadata import entry_points
from typing import TYPE_CHECKING, Any

from verify.errors import unknown

if TYPE_CHECKING:
    from verify.checking.case import Case
    from verify.checking.protocol.operation import Operation

BUILT_IN = {
    "filter": "verify.operations.filter.operation:OPERATION",
    "scan": "verify.operations.scan.operation:OPERATION",
    "softmax": "verify.operations.softmax.operation:OPERATION",
    "rms-softmax": "verify.operations.softmax.operation:WITH_RMS",
    "reference": "verify.operations.reference.operation:OPERATION",
}


def find(name: str) -> "Operation":
    known = BUILT_IN
    if name not in known:
        known = known | {own.name: own.value for own in entry_points(group="verify.operations")}
    if name not in known:
        raise unknown("operation", name, known)
    operation: Operation = pkgutil.resolve_name(known[name])
    return operation


def reference_case(*arguments: Any) -> "Case":
    """For `verify.Reference`. See `reference.operation.case_of`."""
    from verify.operations.reference.operation import case_of

    return case_of(*arguments)
