"""Indexing a framework's mutable reference to an array. The graph itself keeps its writes in order."""

from __future__ import annotations

from typing import Any

from autograph_lite.conversion.frames import refusal
from autograph_lite.frameworks.backend import Backend
from autograph_lite.runtime.operators import integers
from autograph_lite.runtime.operators.indexing.stand_in_indices import by_stand_in
from autograph_lite.runtime.values import dtypes


class ReferenceItems:
    """Stands for one in ``reference[index]``."""

    def __init__(self, backend: Backend, reference: Any) -> None:
        self._backend, self._reference = backend, reference

    def __getitem__(self, index: object) -> Any:
        if (result := by_stand_in(ReferenceItems.__getitem__, self, index)) is not NotImplemented:
            return result
        return self._backend.get_item(self._reference, self._prepared(index))

    def __setitem__(self, index: object, value: object) -> None:
        if by_stand_in(ReferenceItems.__setitem__, self, index, value, stores=True) is NotImplemented:
            self._backend.set_item(self._reference, self._prepared(index), dtypes.frozen(self._backend, value))

    def __delitem__(self, index: object) -> None:
        del self._reference[index]

    def _prepared(self, index: object) -> Any:
        if type(index) is tuple:
            return tuple(map(self._prepared, index))
        if type(index) is slice and any(map(self._backend.is_traced, (index.start, index.stop, index.step))):
            raise refusal("A reference is sliced at a traced position", "Index it with `jax.ds(start, size)`.")
        return dtypes.frozen(self._backend, integers.as_index(self._backend, index))
