"""What is decided before dispatch. docs/series-bounds.md has the proofs."""
