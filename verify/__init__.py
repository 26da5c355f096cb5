"""Proves how far each element of a kernel's output is from the truth.

The command line is the public interface; the modules of this package are internal.
"""

__version__ = "0.1.0"
