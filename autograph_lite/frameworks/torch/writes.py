"""Outer tensors that a branch or a loop changes in place. It works on copies, which are then copied back."""

from __future__ import annotations

from typing import Any

from autograph_lite.frameworks.torch import nodes, session, types
from autograph_lite.frameworks.torch.fragments import Fragment
from autograph_lite.frameworks.torch.nodes import Node, aten


class Written:
    def __init__(self, fragments: list[Fragment]) -> None:
        self._trace = session.current()
        self._roots = {memory: root for fragment in fragments for memory, root in fragment.written.items()}
        self.memories, self.roots = list(self._roots), list(self._roots.values())
        self.before = list(map(self._trace.tensor_at, self._roots.values()))

    def run(self, fragment: Fragment, inputs: list[Any], contents: list[Any]) -> list[Any]:
        """The results of the fragment when the tensors have these contents, and then their new contents."""
        inputs = [types.copy(value) if at in fragment.written_inputs else value for at, value in enumerate(inputs)]
        copies = {
            memory: types.copy(self._as_in_eager(root, value)) if memory in fragment.written else value
            for (memory, root), value in zip(self._roots.items(), contents, strict=True)
        }
        return [*fragment(inputs, copies), *copies.values()]

    def store(self, results: list[Any]) -> list[Any]:
        """Copy back the last of `results`, and return the others."""
        count = len(results) - len(self.before)
        for root, original, contents in zip(self._roots.values(), self.before, results[count:], strict=True):
            if root.op == "placeholder" and root in self._trace.trainable:  # Changed under `no_grad`, then.
                original, contents = aten.detach.default(original), aten.detach.default(contents)
            aten.copy_.default(original, self._as_in_eager(root, contents))
        return results[:count]

    def _as_in_eager(self, root: Node, contents: Any) -> Any:
        """All of an operator's results require a gradient if any operand does, but a buffer must not start to."""
        is_plain_buffer = root in self._trace.state_inputs and not nodes.may_have_gradient(root)
        return aten.detach.default(contents) if is_plain_buffer and contents.is_floating_point() else contents
