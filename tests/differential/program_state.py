"""State that generated programs reach only through an `import` inside a callee."""

calls = 0
