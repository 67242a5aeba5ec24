"""Items and attributes."""
