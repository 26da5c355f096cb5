"""What the front ends for NumPy, CuPy and JAX share: all three have NumPy's types."""
