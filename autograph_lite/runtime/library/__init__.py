"""What unconverted functions, such as builtins, do when they are given traced values."""

# Each registers the joins that give its stand-ins.
from autograph_lite.runtime import alternatives as alternatives
