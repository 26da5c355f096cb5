"""KernelBench's problem files as references, and its solutions as kernels."""
