"""Lists, deques, sets and dicts whose size or keys depend on traced values."""

import collections

from autograph_lite.runtime.containers import buffers, mappings, sequences, sets
from autograph_lite.runtime.staging.resizing import STAND_INS
from autograph_lite.runtime.values.join import WIDENINGS

WIDENINGS.extend(
    [buffers.join_buffers, sequences.join_sequences, sets.join_sets, mappings.join_tables, mappings.join_named]
)
STAND_INS.update(dict.fromkeys((list, collections.deque), sequences.stand_in_for))
STAND_INS.update(dict.fromkeys(mappings.KINDS, mappings.stand_in_for))
STAND_INS[set] = sets.stand_in_for
