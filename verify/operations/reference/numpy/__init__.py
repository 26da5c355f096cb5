"""The front end for NumPy and CuPy, which follows their array protocols."""
