"""Emitting a traced block again, under a mask or for many iterations at once, for frameworks with no `vmap` to use."""
