"""Lets the pytest plug-in see each certificate that `check` makes. Nothing heavy is imported."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from verify.certificate import Certificate

listeners: list[Callable[["Certificate[Any]"], None]] = []


def announce(certificate: "Certificate[Any]") -> None:
    for listener in listeners:
        listener(certificate)
