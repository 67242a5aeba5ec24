"""`while` and `for`."""
