"""Timing. Nothing is timed until it has been verified."""
