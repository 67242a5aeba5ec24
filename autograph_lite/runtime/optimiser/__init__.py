"""Choosing how a traced branch or loop is emitted. One policy serves every backend that has a `Target`."""
