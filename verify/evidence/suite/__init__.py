"""A packet from a run of pytest, and the gate on one. docs/pytest.md gives the rules."""
