"""What unconverted functions, such as builtins, do when they are given traced values."""

# Each registers itself with a lower layer.
import autograph_lite.runtime.alternatives
import autograph_lite.runtime.containers
import autograph_lite.runtime.staging.mirroring  # noqa: F401
