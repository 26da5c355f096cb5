"""Softmax along rows, plain or after scaling by the root mean square."""
