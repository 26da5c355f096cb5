"""Their shared part of the replay, on the standard library alone."""
