"""The values that are neither Python's own nor a framework's tracer: alternatives, growing containers, padded arrays.

Converted code passes a stand-in around freely, and its operators call the `staged_` hooks. Attributes, methods and
items are the class's own. Every other native use is refused, and `calls/guard.py` keeps it from unconverted code,
where `is` and `isinstance` would give a wrong answer with no error.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NoReturn, TypeGuard, TypeVar

from autograph_lite.conversion.frames import converted_frames, refusal
from autograph_lite.conversion.marks import runtime_of
from autograph_lite.errors import StagingError
from autograph_lite.frameworks.backend import Backend, Node
from autograph_lite.options import Options
from autograph_lite.runtime.context import Cure, advising, state
from autograph_lite.runtime.values.unusable import NATIVE_USES

if TYPE_CHECKING:
    from autograph_lite.runtime.values.trees import Tree

F = TypeVar("F", bound=Callable[..., Any])


class Reachable:
    """A class of the runtime's own that holds the user's values, and is to be searched like the user's."""

    __slots__ = ()


class StandIn(Reachable):
    """The base of them all. A mutable one keeps its state in attributes, which branches and loops then merge."""

    __array_ufunc__ = None
    # For refusals. These and the hooks have a prefix, so that they hide no attribute of the user's.
    staged_description = "A value that differs between paths"
    staged_remedy = "Give it the same structure on every path."
    staged_is_mutable = False
    staged_is_array = False
    staged_sizes: tuple[int, ...] = ()  # The positions of those of its parts that are never negative.
    staged_backend: Backend

    def __new__(cls, *arguments: Any, **keywords: Any) -> Any:
        self = super().__new__(cls)
        if any(runtime.format_version == 1 for runtime in _running_runtimes()):
            remedy = "Convert that source again, with this version."
            cause = (
                "A value whose kind or size differs between paths is needed under code that was converted to format 1"
            )
            raise advising(Cure.PEEL, refusal(cause, remedy))
        state.stand_ins[id(self)] = self
        return self

    def staged_refusal(self, use: str) -> StagingError:
        return refusal(f"{self.staged_description} {use}", self.staged_remedy)

    # As a tree, for branches and loops

    def staged_node(self) -> Node | None:
        """Its parts. Two stand-ins whose nodes have equal keys are joined part by part."""
        return None

    def staged_parts(self, other: Tree) -> list[Tree] | None:
        """A value that a rule of `join.WIDENINGS` has covered with this layout, as the parts of this layout.

        The arm that made `other` is closed, so nothing can be computed from it here: give a `forms.Computed`.
        A part that is never read is `forms.UNUSED`.
        """
        return None

    def staged_family(self) -> Any:
        """Equal for the values that it has a join with. See `codes.py`."""
        return type(self)

    def staged_narrowed(self) -> Any:
        """What it is on the path that is being traced."""
        return self

    def staged_spare_rows(self) -> list[tuple[Any, Any]]:
        """Each of its arrays that has rows to spare, with the position of the first, or None if it may be full."""
        return []

    def staged_cases(self) -> int | None:
        """How many arms `staged_split` would make, or None if it cannot."""
        return None

    def staged_split(self, use: Callable[[Any], Any]) -> Any:
        """``use(value)`` under a branch that has an arm for each ordinary value that it may be."""
        raise self.staged_refusal("is used where only an ordinary value will do")

    # Operators

    def staged_truth(self) -> Any:
        """Anything whose truth is its own."""
        return self.staged_len()

    def staged_len(self) -> Any:
        raise self.staged_refusal("has no length")

    def staged_iter(self) -> Any:
        """What to iterate over in its place, such as an `iterators.TracedIterator`."""
        raise self.staged_refusal("is iterated over")

    def staged_unordered(self) -> Any:
        """The same, for a consumer whose result does not depend on the order."""
        return self

    def staged_unpacked(self, targets: tuple[Any, ...]) -> Any:
        """What to unpack in its place. See `iterables.unpacking`."""
        return self

    def staged_present(self, error: Exception | None) -> Any:
        """What reading it gives. Where it stands for an attribute that is not there, that raises `error`, if any."""
        return self

    def staged_attributes(self) -> Any:
        """What to take an attribute of in its place."""
        return self

    def staged_shown(self) -> Any:
        """An ordinary tree that, once its leaves are concrete, is formatted as the value would be."""
        raise self.staged_refusal("is formatted")

    def staged_type(self) -> type | None:
        """What `type` and `isinstance` see, unless that differs between paths."""
        return None

    def staged_unary(self, symbol: str) -> Any:
        raise self.staged_refusal(f"is the operand of `{symbol}`")

    def staged_binary(self, left: Any, symbol: str, right: Any, in_place: bool) -> Any:
        """It is one of the operands. With NotImplemented, the other is asked."""
        return NotImplemented

    def staged_compare(self, left: Any, symbol: str, right: Any) -> Any:
        """The same for a comparison, `in` or `is`. If neither answers `is`, it is the stand-in's own identity."""
        return NotImplemented

    def staged_call(self, function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        """The result of an unconverted function whose arguments hold it, at any depth. Else NotImplemented."""
        return NotImplemented

    def staged_result(self) -> Any:
        """The ordinary value that takes its place when it leaves converted code."""
        raise self.staged_refusal("leaves converted code")

    if TYPE_CHECKING:

        def __getitem__(self, index: Any) -> Any: ...
        def __setitem__(self, index: Any, value: Any) -> None: ...

    def __repr__(self) -> str:
        return f"<{self.staged_description[0].lower()}{self.staged_description[1:]}>"


def _refuse(self: StandIn, *arguments: Any, **keywords: Any) -> NoReturn:
    raise self.staged_refusal("is used in a way that cannot be staged, or by code that is not converted")


for _use in (*NATIVE_USES, "hash"):
    setattr(StandIn, f"__{_use}__", _refuse)


def is_stand_in(value: object) -> TypeGuard[StandIn]:
    return issubclass(type(value), StandIn)


def takes_stand_ins(form: F) -> F:
    """Mark the form of a builtin that reaches a stand-in only through its hooks and the operators."""
    vars(form)["takes_stand_ins"] = True
    return form


def narrowed(value: object) -> Any:
    return value.staged_narrowed() if is_stand_in(value) else value


def answer(hook: Callable[[StandIn], Any], *operands: object) -> Any:
    """What the first stand-in among `operands` that knows gives for `hook`. Else NotImplemented."""
    for operand in operands:
        if is_stand_in(operand) and (result := hook(operand)) is not NotImplemented:
            return result
    return NotImplemented


def _running_runtimes() -> Iterator[Any]:
    return (runtime_of(frame.f_code, frame.f_globals) for frame in converted_frames())


def capacity() -> int:
    """The `capacity` option of the running converted code."""
    runtime = next(_running_runtimes(), None)
    options: Options = runtime.options if runtime else Options()
    return options.capacity
