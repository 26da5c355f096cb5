"""Inclusive sums along each row. See docs/scan.md."""
