"""Ours, the controls and the planted faults."""
