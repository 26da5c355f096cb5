"""What is fixed before dispatch."""
