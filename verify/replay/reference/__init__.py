"""The replay of a reference. The audit in `verify.graph` shares its cones, but not its numbers."""
