"""Our kernels, the libraries' controls, and planted faults."""
