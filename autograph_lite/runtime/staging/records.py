"""An instance of a plain class that a branch or a loop has made is held field by field, as a dataclass is.

An older instance has an identity that the graph can name. A new one does not, so its class becomes a record type.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterable

from autograph_lite.runtime.context import state
from autograph_lite.runtime.heap.classification import Classifier, native_base
from autograph_lite.runtime.values.trees import Tree, is_numeric


def adopt(trees: Iterable[Tree], is_old: Callable[[object], bool]) -> bool:
    """Make record types of the classes of the new instances in `trees`. Returns whether there were any."""
    kinds = {type(leaf) for tree in trees for leaf in tree.leaves() if not (is_numeric(leaf) or is_old(leaf))}
    new = {kind for kind in kinds - state.record_types if _can_rebuild(kind)}
    state.record_types |= new
    return bool(new)


def _can_rebuild(kind: type) -> bool:
    if not Classifier().is_users_class(kind) or issubclass(kind, enum.Enum) or hasattr(kind, "__del__"):
        return False
    return native_base(kind) is object or issubclass(kind, BaseException)
