"""What the replays of all operations along rows share, on the standard library alone."""
