"""Proves how far each element of a kernel's output is from the truth.

The names in `__all__` and the command line are the public interface. Every module is internal.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from verify.api import (
        Filter,
        Problem,
        Reference,
        Scan,
        Softmax,
        assert_accurate,
        check,
        load,
        prepare,
    )
    from verify.checking.certificate import Certificate
    from verify.errors import CannotRunError, InputError

__version__ = "0.1.0"
__all__ = [
    "CannotRunError",
    "Certificate",
    "Filter",
    "InputError",
    "Problem",
    "Reference",
    "Scan",
    "Softmax",
    "assert_accurate",
    "check",
    "load",
    "prepare",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Nothing heavy is imported until it is used: `verify list` and help load this too."""
        if name not in __all__:
            raise AttributeError(f"module 'verify' has no attribute {name!r}")
        home = "errors" if name.endswith("Error") else "api"
        return getattr(importlib.import_module(f"verify.{home}"), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
