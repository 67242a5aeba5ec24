"""How a Python closure becomes part of a graph: finding what it changes, undoing that, and carrying it as state."""
