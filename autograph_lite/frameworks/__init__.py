"""The interface to an array framework, and the built-in implementations of it."""
