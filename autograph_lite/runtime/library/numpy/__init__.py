"""NumPy's and SciPy's functions on traced values. The framework's own NumPy layer does the work."""
