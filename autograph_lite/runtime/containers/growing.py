"""What the stand-ins for all the mutable containers share."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

from autograph_lite.frameworks.backend import Backend
from autograph_lite.runtime.containers import stored_items
from autograph_lite.runtime.containers.buffers import Buffer
from autograph_lite.runtime.context import state
from autograph_lite.runtime.heap import hooks, merged_containers
from autograph_lite.runtime.heap.escapes import Exposed
from autograph_lite.runtime.operators import capacities
from autograph_lite.runtime.operators.arithmetic import binary
from autograph_lite.runtime.operators.branches import if_exp, not_, truth
from autograph_lite.runtime.operators.comparisons import compare
from autograph_lite.runtime.operators.iterators import TracedIterator
from autograph_lite.runtime.operators.loops.statements import for_stmt
from autograph_lite.runtime.operators.special_methods import converted
from autograph_lite.runtime.staging import checks, diagnosis, resizing
from autograph_lite.runtime.values.stand_ins import StandIn
from autograph_lite.runtime.values.trees import Tree, mapped

_MOST_LENGTHS = 9  # Unconverted code is called once for each length that a short container may have.


class Growing(StandIn):
    staged_is_mutable = True
    staged_remedy = "Reduce it in converted code, or write into an array of the largest size and keep a count."
    staged_kind: type
    staged_backend: Backend

    @property
    def staged_description(self) -> str:  # type: ignore[override]
        return f"A {self.staged_kind.__name__} whose size is traced"

    @property
    def _what(self) -> str:
        return f"this {self.staged_kind.__name__}"

    def staged_type(self) -> type:
        return self.staged_kind

    def staged_takes_over(self, original: Any) -> None:
        """It is about to replace the container that it was made from, in all that one's holders."""

    def _plain(self, length: int) -> Any:
        """An ordinary container with the same items, where it has this many."""
        raise self.staged_refusal("is handed to code that is not converted")

    def _with_each_length(self, use: Callable[[Any], Any]) -> Any:
        """NotImplemented if it may have many."""
        length = self.staged_len()
        low, high = capacities.span(length)

        def with_(size: int) -> Any:
            try:
                return use(self._plain(size))
            except ValueError as error:
                if not size:  # A library that needs at least one item fails on that path alone.
                    diagnosis.blame_alternative(error)
                raise

        def from_(size: int) -> Any:
            if size == high:
                return with_(size)
            return if_exp(compare(length, "==", size), lambda: with_(size), lambda: from_(size + 1))

        return from_(low) if high - low < _MOST_LENGTHS else NotImplemented

    def staged_split(self, use: Callable[[Any], Any]) -> Any:
        def reading(plain: Any) -> Any:
            before = list(Tree(plain).leaves())
            result = use(plain)
            after = list(Tree(plain).leaves())
            if len(before) != len(after) or any(a is not b for a, b in zip(before, after, strict=True)):
                raise self.staged_refusal("is changed by code that is not converted")
            return self if result is plain else result

        result = self._with_each_length(reading)
        return super().staged_split(use) if result is NotImplemented else result

    def staged_call(self, function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        low, high = capacities.span(self.staged_len())
        return (
            self._with_plain_arguments(function, arguments, keywords) if high - low < _MOST_LENGTHS else NotImplemented
        )

    def _with_plain_arguments(self, function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        def call(plain: object) -> Any:
            given = mapped((arguments, keywords), lambda each: each is self, lambda _: plain)
            if any(each is self for each in Exposed([function, given]).stand_ins):
                raise self.staged_refusal("is held by an object that is handed to code that is not converted")
            return converted(function)(*given[0], **given[1])

        return self.staged_split(call)

    def staged_result(self) -> Any:
        length = self.staged_len()
        return self._plain(length) if type(length) is int else super().staged_result()

    def _fail_if(self, condition: Any, error: Exception) -> None:
        checks.fail_if(self.staged_backend, condition, error)

    def _fail_if_empty(self, error: Exception) -> None:
        if not capacities.span(self.staged_len()).low:
            self._fail_if(not_(self.staged_len()), error)


class Buffered(Growing):
    """One whose state is a buffer."""

    contents: Buffer

    def staged_len(self) -> Any:
        return self.contents.length

    @property
    def has_mutable_items(self) -> bool:
        return self.contents.layout.has_mutable_items()

    def staged_takes_over(self, original: Any) -> None:
        if self.has_mutable_items:
            for position, item in enumerate(original.items() if isinstance(original, dict) else original):
                stored_items.placed(item, self._write_back(position))

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        may_share = self.has_mutable_items and state.stored & {"twice", "copied"}
        if may_share or any(copy.deepcopy(each) is not each for each in self.contents.objects):
            raise self.staged_refusal("is copied deeply, and its items may share objects")
        new = type(self).__new__(type(self))
        vars(new).update(vars(self))
        vars(new).pop("is_ordered", None)
        return new

    def _store(self, contents: Buffer, *, rearranges: bool = True) -> None:
        hooks.before_store(self, "contents")
        self.contents = contents
        if rearranges and state.stored:
            merged_containers.note_rearranged(self)
        merged_containers.verify(self)

    def _write_back(self, position: Any) -> Callable[[Any], None]:
        """How a change to the item that is at `position` now reaches it."""
        arrangement, regions = merged_containers.arrangement(self), list(state.regions)

        def write(item: object) -> None:
            # A later line of a loop that began after the reading would run before this one's next turn.
            is_near = state.regions[: len(regions)] == regions and all(r.choice for r in state.regions[len(regions) :])
            if not is_near or merged_containers.arrangement(self) is not arrangement:
                raise self.staged_refusal("may be changed between the reading of an item and a change to that item")
            merged_containers.note_changed_in(self)
            item = mapped(item, resizing.is_replaced, resizing.current)
            self._store(self.contents.put(position, item, is_new=False), rearranges=False)

        return write


class Items(TracedIterator):
    """An iterator over a container with a buffer, which sees its changes. It gives `part` of each item."""

    def __init__(
        self, owner: Buffered, *, taken: Any = 0, backwards: bool = False, part: Callable[[Any], Any] | None = None
    ) -> None:
        self.backend, self.owner, self.taken = owner.staged_backend, owner, taken
        self._backwards, self._part, self._first_length = backwards, part, owner.staged_len()

    def remaining(self) -> Any:
        length = self.owner.staged_len()
        return length if type(self.taken) is int and not self.taken else binary(length, "-", self.taken)

    def is_resized(self) -> bool:
        return self.owner.staged_len() is not self._first_length

    def advance(self) -> Any:
        length = self.owner.staged_len()
        if self.is_resized() and (self.owner.staged_kind is not list or self._backwards):
            error = RuntimeError(f"{self.owner.staged_kind.__name__} changed size during iteration")
            fail = checks.fail_past_limit if self.owner.staged_kind is list else checks.fail_if
            fail(self.backend, compare(length, "!=", self._first_length), error)
        return truth(compare(self.taken, "<", length))

    def at(self, index: Any) -> Any:
        position = self.taken if type(index) is int and not index else index + self.taken
        position = self._first_length - 1 - position if self._backwards else position
        item = self.owner.contents.get(position, self.owner._write_back(position))
        return self._part(item) if self._part else item

    def item(self) -> Any:
        item = self.at(0)
        self.taken = binary(self.taken, "+", 1)
        return item


def for_each(source: object, use: Callable[[Any], object]) -> None:
    for_stmt(source, lambda item: use(item))
