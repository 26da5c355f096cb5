"""Lets the pytest plug-in see each certificate that `check` makes. Nothing heavy is imported."""

import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from verify.certificate import Certificate


def announce(certificate: "Certificate[Any]") -> None:
    """The plug-in is there only if pytest has loaded it."""
    if plugin := sys.modules.get("pytest_verify_numerics"):
        plugin.keep(certificate)
