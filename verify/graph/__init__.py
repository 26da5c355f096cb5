"""A computation as a graph of a few primitives, one rule for each, and the interpreters."""
