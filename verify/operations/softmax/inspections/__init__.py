"""Checks on the workings of our GPU kernels, beyond their output."""
