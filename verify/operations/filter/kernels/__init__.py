"""Our kernels, and the library controls."""
