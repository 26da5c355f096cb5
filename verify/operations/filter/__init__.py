"""Sparse polynomial graph filters, Y = sum_k A^k X C_k^T, and their derivatives."""
