"""Read-only analyses of a function. Their results are kept beside the tree."""
