"""What a pass is, and what it is told."""

from __future__ import annotations

from typing import Any

from autograph_lite.analysis.liveness import JumpTable
from autograph_lite.naming import Namer
from autograph_lite.options import Variant
from autograph_lite.syntax.nodes import Node


class Context:
    """The facts about one conversion that every pass is told."""

    def __init__(self, namer: Namer, filename: str) -> None:
        self.namer = namer
        self.filename = filename


class PipelineContext(Context):
    """What the built-in passes share as well. It is private, so that it can change with them."""

    def __init__(
        self, namer: Namer, filename: str, runtime_name: str, variant: Variant, class_name: str | None = None
    ) -> None:
        super().__init__(namer, filename)
        self.runtime_name = runtime_name
        self.variant = variant
        # The innermost class around the tree, which mangles its private names.
        self.class_name = class_name
        self.for_numpy = False  # Whether the option `numpy` is set.
        self.jumps = JumpTable()
        # A copy of the tree as the first built-in pass met it.
        self.user_tree: Node | None = None
        # For each function, the flags that say whether its variables are bound.
        self.bound_flags: dict[Node, list[str]] = {}
        # For each step function, the variables that it keeps in the function around it.
        self.borrowed: dict[Node, set[str]] = {}
        # For each function met so far, whether it looks at its own frame.
        self.reads_frame: dict[Node, bool] = {}
        self.recursive_calls: frozenset[str] = frozenset()  # See `resumable/recursion.py`.
        self.direct_calls: set[Node] = set()  # Calls of the runtime's own closures, which need no `callee`.
        self.stacked_comprehensions: set[Node] = set()  # See `stacked_lists.py`.
        self._reused: dict[tuple[str, int], str] = {}

    def fresh(self, root: str) -> str:
        """A name that nothing in the tree uses."""
        return self.namer.new_symbol(root, ())

    def reused(self, root: str, level: int = 0) -> str:
        """A fresh name, but the same one for each use at this level of nesting.

        Python's compiler takes time in proportion to a function's variables times its closures.
        """
        if (root, level) not in self._reused:
            self._reused[root, level] = self.fresh(root)
        return self._reused[root, level]


class Pass:
    """One rewrite of the tree. Subclass it, and register the subclass with ``passes.register``."""

    name: str
    before: str | None = None
    after: str | None = None

    def __init__(self, **config: Any) -> None:
        self.config = config

    def transform(self, tree: Node, context: Context) -> Node:
        """Return the rewritten gast tree. It may be `tree` itself, changed in place."""
        raise NotImplementedError

    def feedback(self, tree: Node, context: Context, seconds: float) -> None:
        """Receive the final tree, and the time that this pass took."""
