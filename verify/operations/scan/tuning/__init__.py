"""Making a cost model on a GPU, and trying one there."""
