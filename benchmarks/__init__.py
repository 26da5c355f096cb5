"""Measurements and sweeps that are run by hand."""
