"""Users' own kernels: finding, calling and probing them, and exporting cases for them."""
