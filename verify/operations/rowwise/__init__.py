"""What the operations along rows share. It is no operation itself."""
