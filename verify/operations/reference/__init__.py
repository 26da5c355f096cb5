"""A kernel's specification as the user's own function, traced to a graph."""
