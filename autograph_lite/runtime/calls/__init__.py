"""What converted code calls in place of each function."""
