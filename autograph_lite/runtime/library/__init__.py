"""What unconverted functions, such as builtins, do when they are given traced values."""

# Each registers the joins that give its stand-ins.
import autograph_lite.runtime.alternatives
import autograph_lite.runtime.containers  # noqa: F401
