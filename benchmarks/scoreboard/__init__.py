"""The kernels, faults and data of `benchmarks.verdicts`."""
