"""The program's mutable state: finding it, watching it and writing into it."""
