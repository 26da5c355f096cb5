"""Our kernels of a series, and its planted faults."""
