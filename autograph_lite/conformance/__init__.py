"""Tests that the author of a backend can run on it."""

from autograph_lite.conformance.suite import Case, cases

__all__ = ["Case", "cases"]
