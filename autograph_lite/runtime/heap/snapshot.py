"""The state that a staged region can reach, as it was before the region ran."""

from __future__ import annotations

import contextlib
import zlib
from collections.abc import Iterable, Iterator
from types import FunctionType
from typing import Any

from autograph_lite.conversion.frames import refusal
from autograph_lite.errors import StagingError
from autograph_lite.gc_pause import gc_paused
from autograph_lite.runtime.context import Cure, advising, state
from autograph_lite.runtime.heap.holders import Contents, Holder, Slot, spell
from autograph_lite.runtime.heap.reachability import Heap
from autograph_lite.runtime.values.aliases import is_numpy

_LARGEST_COPY = 1 << 22  # Bytes. A larger NumPy array is only checksummed, so a change to it is refused.


class Snapshot(Heap):
    def __init__(self, roots: Iterable[Any]) -> None:
        roots = list(roots)
        with gc_paused():
            super().__init__((root, "") for root in roots)
        self._cells = {
            name: cell
            for root in roots
            if type(root) is FunctionType
            for name, cell in zip(root.__code__.co_freevars, root.__closure__ or (), strict=True)
        }
        self._opaque_states = [kind.read(value) for value, _, kind in self.opaque]
        self._numpy = [
            (array, route, _fingerprint(array)) for array, route in self.arrays if is_numpy(array) and _is_data(array)
        ]

    def variable(self, name: str) -> Slot | None:
        """The variable of the root closures that has this name."""
        holder = self.variables.get(id(self._cells.get(name)))
        return Slot(holder, None) if holder else None

    def variables_named(self, names: Iterable[str]) -> list[Slot]:
        return list(filter(None, map(self.variable, names)))

    def is_old(self, value: Any) -> bool:
        return id(value) in self.seen

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """The context in which a region runs, and in which its changes are then collected."""
        yield

    def changes(self) -> dict[Holder, Contents]:
        """The holders that have changed, with what they hold now."""
        return {holder: now for holder, then in self.holders.items() if not (now := holder.read()).is_same(then)}

    def changed_buffers(self) -> list[Any]:
        """The NumPy arrays and the opaque objects that have changed."""
        watched = zip(self.opaque, self._opaque_states, strict=True)
        changed = [value for (value, _, kind), then in watched if kind.read(value) != then]
        return changed + [array for array, _, then in self._numpy if _fingerprint(array) != then]

    def roll_back(self, changed: Iterable[Holder]) -> None:
        for holder in changed:
            holder.restore(self.holders[holder])

    def roll_back_buffers(self) -> tuple[list[tuple[Any, Any]], StagingError | None]:
        """Undo the changes in place. Returns the NumPy arrays' new contents, and a refusal of anything else."""
        written, problem = [], None
        for array, route, then in self._numpy:
            if _fingerprint(array) == then:
                continue
            if isinstance(then, bytes):
                written.append((array, array.copy()))
                array[...] = type(array)(array.shape, array.dtype, then)
            else:
                problem = _changed(array, route, "large NumPy array", "Use one of the framework's arrays.", False)
        for (value, route, kind), then in zip(self.opaque, self._opaque_states, strict=True):
            if kind.read(value) != then:
                if kind.restore:
                    kind.restore(value, then)
                found = _changed(value, route, kind.what, kind.remedy, kind.restore is not None)
                problem = problem or found
                if not kind.restore:
                    advising(Cure.NONE, problem)
        return written, problem


def _changed(value: Any, route: Any, what: str, remedy: str, undone: bool) -> StagingError:
    cause = f"The {what} `{spell(route)}` changes under a traced condition, and a graph cannot hold it"
    return advising(Cure.UNROLL if undone else Cure.NONE, refusal(cause, remedy, state.blame.get(id(value))))


def _is_data(array: Any) -> bool:
    return bool(array.flags.writeable and not array.dtype.hasobject)


def _fingerprint(array: Any) -> bytes | int:
    if array.nbytes <= _LARGEST_COPY:
        return bytes(array.tobytes())
    return zlib.crc32(array.ravel(order="K").view("uint8"))
