"""Other inputs for a reference, on which the faults of a function show. See docs/probes.md."""
