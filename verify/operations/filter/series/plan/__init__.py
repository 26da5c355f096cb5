"""What is decided before dispatch. docs/error-analysis/series-bounds.md has the proofs."""
