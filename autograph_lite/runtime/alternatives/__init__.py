"""A value that is one thing on one path and another on another: None or a number, one of some strings or functions."""

from autograph_lite.runtime.alternatives.one_of import union
from autograph_lite.runtime.values.join import LAST_WIDENINGS

LAST_WIDENINGS.append(union)
