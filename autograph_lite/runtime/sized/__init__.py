"""Arrays of a traced size, for a framework whose shapes are fixed."""

from autograph_lite.runtime.operators.capacities import PADDED
from autograph_lite.runtime.operators.indexing.arrays import SIZED
from autograph_lite.runtime.sized import arrays, derived, indexing, joining, padded
from autograph_lite.runtime.values.join import WIDENINGS

padded.CLASS.append(arrays.SizedArray)
WIDENINGS.append(joining.join_sized)
PADDED.append(lambda backend, array, count: padded.made(backend, array, {0: padded.Selection(count=count)}))
SIZED.update(read=indexing.read, write=indexing.write)
__all__ = ["derived"]  # Importing it registers its rules.
