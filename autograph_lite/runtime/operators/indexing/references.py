"""Indexing a framework's mutable reference to an array. The graph itself keeps its writes in order."""

from __future__ import annotations

from typing import Any

from autograph_lite.conversion.frames import refusal
from autograph_lite.frameworks.backend import Backend
from autograph_lite.runtime.operators import integers
from autograph_lite.runtime.operators.indexing.arrays import axes_of
from autograph_lite.runtime.operators.indexing.stand_in_indices import by_stand_in
from autograph_lite.runtime.staging import checks
from autograph_lite.runtime.values import dtypes
from autograph_lite.runtime.values.facts import facts_of
from autograph_lite.runtime.values.intervals import Interval


class ReferenceItems:
    """Stands for one in ``reference[index]``."""

    def __init__(self, backend: Backend, reference: Any) -> None:
        self._backend, self._reference = backend, reference

    def __getitem__(self, index: object) -> Any:
        if (result := by_stand_in(ReferenceItems.__getitem__, self, index)) is not NotImplemented:
            return result
        return self._backend.get_item(self._reference, self._checked(index))

    def __setitem__(self, index: object, value: object) -> None:
        if by_stand_in(ReferenceItems.__setitem__, self, index, value, stores=True) is NotImplemented:
            self._backend.set_item(self._reference, self._checked(index), dtypes.frozen(self._backend, value))

    def __delitem__(self, index: object) -> None:
        del self._reference[index]

    def _checked(self, index: object) -> Any:
        """A graph would clamp a position that is out of range, and so write to the last element."""
        backend, prepared, shape = self._backend, self._prepared(index), self._reference.shape
        parts = prepared if type(prepared) is tuple else (prepared,)
        if not any(map(backend.is_traced, parts)) or (error := backend.reference_index_error()) is None:
            return prepared
        for part, axis in zip(parts, axes_of(parts, len(shape)), strict=True):
            if backend.is_traced(part) and (of := backend.type_of(part)).kind == "int" and not of.shape:
                known, size = facts_of(part), shape[axis]
                if type(size) is int and Interval(-size, size - 1).covers(known.span or dtypes.exact_integers(of)):
                    continue
                wide = backend.cast(part, backend.type_of(0)._replace(extra=of.extra))
                checks.guard(backend, [(backend.apply("logical_or", wide < -size, wide >= size), error, True)])
        return prepared

    def _prepared(self, index: object) -> Any:
        if type(index) is tuple:
            return tuple(map(self._prepared, index))
        if type(index) is slice and any(map(self._backend.is_traced, (index.start, index.stop, index.step))):
            raise refusal("A reference is sliced at a traced position", "Index it with `jax.ds(start, size)`.")
        return dtypes.frozen(self._backend, integers.as_index(self._backend, index))
