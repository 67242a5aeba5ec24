"""`explain()`: watching the operators, and showing what they did beside the user's source."""
