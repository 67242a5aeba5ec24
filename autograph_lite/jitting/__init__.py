"""`jit`: a NumPy function, compiled by JAX, that its caller cannot tell from the original."""
