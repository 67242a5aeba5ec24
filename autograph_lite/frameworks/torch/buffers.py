"""``self.buffer = value``. Export keeps such an assignment only on the outermost module, and outside any subgraph."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import torch

from autograph_lite.conversion.frames import refusal
from autograph_lite.frameworks.torch import nodes, private
from autograph_lite.frameworks.torch.session import Session


@contextlib.contextmanager
def kept_between_calls(session: Session) -> Iterator[None]:
    """Make the graph store, in each buffer of the exported model, the tensor that the code inside leaves there."""
    model = getattr(session.tracer, "scope_root", None)
    if model is None:
        yield
        return
    session.state_inputs.update(set(map(session.node_of, (*model.parameters(), *model.buffers()))) & {*session.inputs})
    for module in model.modules():
        private.settle_caches(module)
    before = {
        (id(vars(module)), name): buffer
        for module in model.modules()
        for name, buffer in module.named_buffers(recurse=False, remove_duplicate=False)
    }
    for buffer in before.values():
        session.node_of(buffer).meta.setdefault(nodes.HAS_NO_GRADIENT, not buffer.requires_grad)
    assigned: dict[tuple[int, str], Any] = {}  # By its attributes, since export may wrap a module.

    def note(module: Any, name: str, _: Any) -> None:
        assigned[id(vars(module)), name] = module

    with torch.nn.modules.module.register_module_buffer_registration_hook(note):
        yield
    for (owner, name), module in assigned.items():
        if (old := before.get((owner, name))) is not None:
            new = getattr(module, name)
            # Export has noted the node of the last assignment, which may have moved into a subgraph since.
            setattr(module, name, nodes.aten.alias.default(old))
            private.buffers_of(module)[name] = new
            if new is not old:
                _store(session, name, nodes.root_of(session.node_of(old)), new)


def _store(session: Session, name: str, buffer: nodes.Node, new: Any) -> None:
    stored = session.assigned_buffers.items()  # An earlier call of the module may have assigned it too.
    buffer = next((first for first, latest in stored if nodes.root_of(latest) is buffer), buffer)
    old = buffer.meta["val"]
    if not isinstance(new, torch.Tensor) or (new.shape, new.dtype) != (old.shape, old.dtype):
        raise refusal(
            f"The buffer `{name}` is given a value of another shape or dtype, which an exported program cannot keep",
            "Register it with the shape and the dtype that it will have.",
        )
    session.assigned_buffers[buffer] = session.node_of(new)
