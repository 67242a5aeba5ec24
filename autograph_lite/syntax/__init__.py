"""Finding, parsing, building, printing and compiling source."""
