"""What unconverted functions, such as builtins, do when they are given traced values."""
