"""The scan in a replay, on the standard library alone."""
