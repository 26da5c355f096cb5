"""From an output and its references to a verdict. It knows no operation."""
