"""The operators that generated code calls. Each does what Python does, until it meets a traced value."""
