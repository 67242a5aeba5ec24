"""The way from a function, a class or a module through the passes to code or text."""
