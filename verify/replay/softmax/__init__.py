"""The softmax in a replay, on the standard library alone."""
