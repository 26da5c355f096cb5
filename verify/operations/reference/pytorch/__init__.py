"""The front end for PyTorch. Nothing else in the operation imports that library."""
