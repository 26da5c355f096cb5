"""The front end for JAX, which lowers a jaxpr. Nothing else in the operation imports JAX."""
