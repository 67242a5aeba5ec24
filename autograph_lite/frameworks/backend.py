"""What the runtime asks of a framework. Everything subtle about staging is in the runtime; a backend only emits."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from autograph_lite.conversion.frames import refusal
from autograph_lite.frameworks.libraries import Library
from autograph_lite.frameworks.target import Target

# A function from a flat list of values to a flat list of values.
Graph = Callable[[list[Any]], list[Any]]


class Extended:
    """An arm or a body that calls `inner`, a result of `Backend.trace`, once, with a few operations around it.

    A backend that cannot replay a trace can add those operations to the trace itself.
    """

    def __init__(self, function: Graph, inner: Graph) -> None:
        self.function, self.inner = function, inner

    def __call__(self, inputs: list[Any]) -> list[Any]:
        return self.function(inputs)


class ArrayType(NamedTuple):
    """What a graph must know about a value before it runs."""

    kind: str  # "bool", "int", "float", "complex" or "other"
    dtype: Any
    shape: tuple[Any, ...] = ()  # A size of None is known only when the graph runs, and `...` is any number of axes.
    weak: bool = False  # Like a Python number, it takes the dtype of whatever it meets.
    extra: Any = None  # The backend's own, such as a device.


class Check(NamedTuple):
    """One way in which a graph can fail."""

    code: int
    values: list[Any]  # Traced values that the message shows.
    # Makes the exception, from those values at run time, or from None where the framework cannot pass them.
    error: Callable[[Sequence[Any] | None], BaseException]


class Guard(Check):
    """A check that the runtime has added to keep an integer or an index exact."""

    __slots__ = ()


class Node(NamedTuple):
    """A container of the framework's own, taken apart."""

    children: list[Any]
    key: Any  # Equal for containers of the same structure.
    rebuild: Callable[[list[Any]], Any]
    labels: list[str] | None = None  # How to spell the way to each child, such as ".weight".


class Stream(NamedTuple):
    """An iterator that the graph itself advances. An item travels packed, so that there can also be none."""

    nothing: Any  # A packed item that is not there.
    advance: Callable[[Any], tuple[Any, Any]]  # From the last packed item: whether there is another, and that one.
    unpack: Callable[[Any], Any]


class Backend:
    """One array framework. Subclass it, and register the subclass with ``backends.register``.

    Staging a branch takes `is_traced`, `type_of`, `promote`, `cast`, `trace`, `cond` and `apply`. The rest have a
    default, or are refused at the line of the program that needs them.
    """

    __module__ = "autograph_lite"

    name: str
    framework: str  # The backend is active once this module has been imported.

    # Whether `x[i] = v` must make a new array. The runtime then gives the new one to every holder of the old.
    immutable_arrays = True
    # Whether `get_item` and `set_item` take traced slices and masks, so that a size may depend on a value.
    dynamic_shapes = False
    # Whether the graph runs only the path that Python would, and a check anywhere on it stops it there. If not, the
    # runtime carries a failure out of all branches and loops, and guards each loop and print with its path.
    stops_at_checks = False
    # What the optimiser needs. With none, each branch is a conditional, and each loop is emitted as it is written.
    target: Target | None = None
    # The libraries whose state is more than the attributes of their objects.
    libraries: Sequence[Library] = ()

    # Recognising values

    def is_array(self, value: Any) -> bool:
        """Whether `value` is one of the framework's arrays, traced or not."""
        return self.is_traced(value)

    def is_traced(self, value: Any) -> bool:
        """Whether `value` stands for something that will be known only when the graph runs."""
        raise _lacking(self, "is_traced", "recognise a traced value")

    def is_reference(self, value: Any) -> bool:
        """Whether `value` is no array, but refers to one that the graph changes. `get_item` and `set_item` take it."""
        return False

    def reference_index_error(self) -> Exception | None:
        """What a reference raises op by op for an index out of range, if a graph should be made to raise it too."""
        return None

    def is_immutable(self, array: Any) -> bool:
        """`immutable_arrays` for one array, where some, such as variables, are an exception."""
        return self.immutable_arrays

    def tracing(self) -> bool:
        """Whether this thread may meet a traced value now. While no backend says so, code runs natively."""
        return True

    def current_trace(self) -> Hashable:
        """A token that differs between the traces that are open at one time."""
        return None

    def staging(self) -> contextlib.AbstractContextManager[Any]:
        """A context around each converted function that runs while this backend is tracing."""
        return contextlib.nullcontext()

    def is_tracing_error(self, error: BaseException) -> bool:
        """Whether the framework raised `error` because something needed the value of a traced array."""
        return False

    def runs_on(self, device: str, arrays: list[Any]) -> Any:
        """Whether code that is given these arrays will run on ``"cpu"``, ``"gpu"`` or ``"tpu"``.

        Where that is settled only when the graph is compiled, the answer is a traced boolean, which goes to `cond`.
        """
        return device == "cpu"

    # Types

    def type_of(self, value: Any) -> ArrayType:
        """The type of an array of this framework, of a Python number or of a NumPy value."""
        raise _lacking(self, "type_of", "find the type of a value")

    def row_type(self, of: ArrayType) -> ArrayType:
        """The type of one row of an array of this type."""
        return of._replace(shape=of.shape[1:])

    def same_shape(self, first: tuple[Any, ...], second: tuple[Any, ...]) -> bool:
        """Whether one value of a graph can have either shape."""
        return first == second

    def promote(self, first: ArrayType, second: ArrayType) -> ArrayType:
        """The type that holds values of both. Only with `dynamic_shapes` may their sizes differ."""
        raise _lacking(self, "promote", "merge values of two types")

    def cast(self, value: Any, to: ArrayType) -> Any:
        """`value` as an array of exactly this type. A scalar is broadcast."""
        raise _lacking(self, "cast", "change the type of a value")

    def filler(self, of: ArrayType) -> Any:
        """Any value of this type. It stands in for a variable on a path that never reads it."""
        return self.cast(False, of)

    # Control flow

    def trace(self, function: Graph, inputs: list[ArrayType]) -> Graph:
        """Call `function` exactly once, on placeholders, and return a function that emits what it did.

        `function` may use traced values from outside. Its exceptions must pass through.
        """
        raise _lacking(self, "trace", "trace a branch or a loop")

    def has_effects(self, graph: Graph) -> bool:
        """Whether a graph from `trace` must run even if nothing uses its results."""
        return True

    def changes_in_place(self, arrays: list[Any]) -> Hashable:
        """A token that differs once the trace has changed one of these arrays, or a variable, in place."""
        return None

    def cond(self, predicate: Any, if_true: Graph, if_false: Graph, *, in_test: bool) -> list[Any]:
        """Emit a conditional. The arms take no inputs, have no effects in Python, and give results of equal types.

        `in_test` says that it is only part of a condition, so that cheap arms are better run both.
        """
        raise _lacking(self, "cond", "stage a branch")

    def predicated(
        self, predicate: Any, if_true: Graph, if_false: Graph, spare: Sequence[tuple[Any, Any]]
    ) -> list[Any] | None:
        """Emit both arms with no conditional, where that is the same and faster. Else emit nothing, and return None.

        It is asked before `cond`, once a program has containers or alternatives that the graph holds. Each of
        `spare` is an array, and the position of a row that holds nothing before the branch.
        """
        return None

    def loop(
        self, body: Graph, state: list[Any], sequences: list[Any], length: int | None, *, stops: bool
    ) -> tuple[list[Any], list[Any]]:
        """Emit a loop, and return its last state and its stacked outputs.

        `body` takes the state followed by one row of each sequence. It returns the new state, of the same types,
        followed by this iteration's outputs. There are at most `length` iterations; None sets no bound. With `stops`,
        ``state[0]`` says whether to make another iteration, and there are no outputs.
        """
        raise _lacking(self, "loop", "stage a loop")

    def while_loop(self, test: Graph, body: Graph, state: list[Any]) -> list[Any]:
        """Emit a loop that has no bound. `test` gives one boolean from the state, and has no effects.

        Define it where that runs faster than `loop`, whose state carries the answer.
        """
        raise _lacking(self, "while_loop", "stage a loop with a test of its own")

    def scalar_loop(self, emit: Callable[[], list[Any]]) -> list[Any]:
        """``emit()``, which emits an outermost loop over such containers or alternatives. It may need little work."""
        return emit()

    def checkpoint_count(self, state: list[ArrayType], length: int | None) -> int | None:
        """For a report: the most copies of its state that the gradient of a loop that may stop early keeps."""
        return None

    def check(self, code: Any, checks: list[Check]) -> Any:
        """Make the graph fail with the check whose code is `code`. Zero means that all is well.

        Returns None, or a cheaper code to guard later work with. It is nonzero wherever `code` is.
        """
        raise _lacking(self, "check", "stage a failure")

    def waiting_check(self, code: Any) -> Any:
        """A check with this code will be emitted later. Returns `code`, or a cheaper one, as `check` does.

        Define it where a check costs much, and nothing else fails in a graph that runs on after a failure. The
        checks of a function are then gathered into one.
        """
        return code

    def agreed(self, flag: Any, graphs: Sequence[Graph]) -> Any:
        """Whether `flag` holds on all the devices that must run these results of `trace` together.

        A failed check stops a loop, and must then stop it on each of them.
        """
        return flag

    def may_have_effects(self, function: Any) -> bool:
        """Whether this function of the framework's may print or call back, so that no check may wait past it."""
        return self.is_transformation(function)

    def print(self, enabled: Any, values: list[Any], show: Callable[[Sequence[Any] | None], str], file: Any) -> None:
        """Make the graph write ``show(values)`` if `enabled` is true. A `file` of None is the standard output."""
        raise _lacking(self, "print", "stage a print")

    # Arrays

    def apply(self, name: str, *arguments: Any) -> Any:
        """The function that NumPy calls `name`, or else the one that `math` does. Arguments may be plain."""
        raise _lacking(self, "apply", "compute with a traced value")

    def numpy_counterpart(self, module: str, name: str) -> Any:
        """The function that does for traced values what this one of NumPy or SciPy does, or None."""
        return None

    def length(self, array: Any) -> Any:
        """The size of the first axis: an `int`, or a traced integer where it is known only when the graph runs."""
        return len(array)

    def is_symbolic(self, value: Any) -> bool:
        """Whether `value` is a size in a shape that is neither an `int` nor traced, but an expression.

        An ordering that cannot be decided raises a tracing error. `type_of` and `cast` take such a size, and `apply`
        gives one for the `minimum` and the `maximum` of two.
        """
        return False

    def size_attribute(self, array: Any, name: str) -> Any:
        """The `shape`, `ndim` or `size` of a traced array, with such a traced integer for each unknown size."""
        return getattr(array, name)

    def declared_size(self, size: Any) -> Any:
        """What the framework itself shows in a shape in place of this traced integer."""
        return size

    def sizes(self, value: Any) -> tuple[Any, ...] | None:
        """The sizes in `value`, if it is a shape of the framework's that is no tuple."""
        return None

    def error_if_empty(self, name: str) -> Exception | None:
        """What the framework's function of this name raises, op by op, for an array that has no elements."""
        return None

    def get_item(self, array: Any, index: Any) -> Any:
        """``array[index]``, where `array` may be a NumPy array and `index` may hold traced integers."""
        return array[index]

    def set_item(self, array: Any, index: Any, value: Any) -> Any:
        """A new array, equal to `array` after NumPy's ``array[index] = value``."""
        raise _lacking(self, "set_item", "write into an array")

    def get_window(self, array: Any, windows: dict[int, tuple[Any, int]]) -> Any:
        """The part of `array` that has, on each of these axes, this traced start and this width."""
        raise _lacking(self, "get_window", "read a slice at a traced position")

    def set_window(self, array: Any, windows: dict[int, tuple[Any, int]], contents: Any) -> Any:
        """A new array that has `contents`, of the same dtype, in that part."""
        raise _lacking(self, "set_window", "write a slice at a traced position")

    def method_name(self, method: Any) -> str:
        """The name under which an array has this bound method."""
        return str(method.__name__)

    def stream(self, value: Any) -> Stream | None:
        """How the graph that is being traced iterates over `value`, if that is a dataset or an iterator over one."""
        return None

    def take_apart(self, value: Any) -> Node | None:
        """One level of a container that is registered with the framework's tree utilities."""
        return None

    def watched_attributes(self, value: Any) -> Callable[[str], bool] | None:
        """Which attributes of `value` are state, if the framework keeps its own books in the rest. Else None."""
        return None

    def holds_state(self, value: Any) -> bool:
        """Whether this object, of one of the framework's own classes, holds state that the user's code can change."""
        return False

    def converted_call(self, function: Any, convert: Callable[[Any], Any]) -> Any:
        """A stand-in for a framework's callable that goes on to call the user's code, as a module does. Else None."""
        return None

    def converted_copy(self, instance: Any, convert: Callable[[Any], Any], callee: Callable[[Any], Any]) -> Any:
        """What `convert` returns for one of the framework's own callable objects. Else None.

        `convert` converts any function, and `callee` only one that converted code would.
        """
        return None

    def is_transformation(self, function: Any) -> bool:
        """Whether this library function traces the functions that it is given, as `jax.grad` does."""
        return False


def require_loops(backend: Backend) -> None:
    """Refuse before a loop's body is traced, since a backend without loops need not make placeholders."""
    if type(backend).loop is Backend.loop:
        raise _lacking(backend, "loop", "stage a loop")


def has_checks(backend: Backend) -> bool:
    return type(backend).check is not Backend.check


def gathers_checks(backend: Backend) -> bool:
    return type(backend).waiting_check is not Backend.waiting_check


def runs_on_many_devices(backend: Backend) -> bool:
    return type(backend).agreed is not Backend.agreed


def has_while_loop(backend: Backend) -> bool:
    return type(backend).while_loop is not Backend.while_loop


def _lacking(backend: Backend, method: str, purpose: str) -> Exception:
    kind = type(backend).__name__
    remedy = f"Define {kind}.{method}, or use plain values here."
    if method == "check":
        remedy = f"Define {kind}.check, or convert with checks=False."
    return refusal(f"The backend {getattr(backend, 'name', kind)} cannot {purpose}", remedy)


class InRange(tuple[Any, ...]):
    """An index of plain slices with no step, and of integers that are neither negative nor past the end."""


class RareFile:
    """What `Backend.print` is given for a text that is seldom written, and of which one lane's is enough."""

    def write(self, text: str) -> None:
        raise NotImplementedError

    def flush(self) -> None:
        """Each write has been passed on."""


class Narrowing:
    """For a backend that holds a Python integer in more bits than the framework's own functions take it in."""

    # Whether this traced integer may be outside these bounds, and checks are on. The runtime replaces it.
    needs_check: Callable[[object, int, int], bool] = staticmethod(lambda number, low, high: False)
