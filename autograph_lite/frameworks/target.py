"""What the optimiser asks of a framework: facts about a traced graph, and other ways to emit it. It decides alone."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from autograph_lite.frameworks.backend import ArrayType, Graph

Key = Hashable  # Names one value of a traced iteration.
Bounds = tuple[int, int]  # The least and the greatest value of an integer.


class Summary(NamedTuple):
    """What it takes to run a graph."""

    operations: int = 0
    work: int = 0  # The elements that it computes.
    skipped: int = 0  # The part of that work which is under conditionals.
    # What keeps it from running where Python would not: it may fail, run long, have an effect or spoil a gradient.
    obstacle: str = ""
    repeats: bool = False  # Whether it has a loop whose end only the values decide. Its body counts once.

    def plus(self, other: Summary) -> Summary:
        return Summary(
            self.operations + other.operations,
            self.work + other.work,
            self.skipped + other.skipped,
            self.obstacle or other.obstacle,
            self.repeats or other.repeats,
        )


class Step(NamedTuple):
    """One operation of a traced iteration, as far as the search for dependences needs it.

    `name` is NumPy's for add, subtract, multiply, maximum, minimum, logical_and, logical_or, logical_not, where and the
    four orderings. It is "copy" for whatever keeps the elements, "broadcast" for a scalar that is spread, "true" and
    "false" for those constants, and anything else for the rest.
    """

    name: str
    operands: tuple[Key, ...]
    results: tuple[Key, ...]
    detail: Hashable = None  # Steps that agree in this, in name and in operands give the same results.


class Part(NamedTuple):
    """How to read and to write one part of an array."""

    take: Callable[[Any], Any]
    put: Callable[[Any, Any], Any]


class End(NamedTuple):
    """A result of a loop's body that outlives the iteration, by its positions in the body's graph."""

    output: int
    input: int | None = None  # Set if it is carried.
    is_stacked: bool = False


class Start(NamedTuple):
    state: list[Any]  # The first values of an iteration's last inputs. Its outputs from the second on replace them.
    is_masked: bool  # Whether its second input may be false, so that Python would not make it.


class Iteration:
    """One iteration with no conditional in it, traced so that many can run at once. Its first input counts them."""

    inputs: Sequence[Key]
    outputs: Sequence[Key]
    steps: Sequence[Step]
    has_gates = False  # Whether a "copy" may cut off a gradient, so that only a flag can stand in for its like.
    checks: Sequence[Key] = ()  # The flags that `run` itself asserts.
    # The older arrays that it changes in place. They come after the rest of its state, in its inputs and its outputs.
    written: Sequence[Any] = ()

    def is_scalar(self, key: Key) -> bool:
        raise NotImplementedError

    def narrowed(self, carries: Sequence[tuple[Key, Key]]) -> tuple[Iteration, dict[int, Part]]:
        """The same iteration, with a part in place of each of these arrays of which all touch only that part."""
        return self, {}

    def partition(self, before: Key, after: Key) -> frozenset[Key] | None:
        """Prove that no iteration touches a part of this array that an earlier one writes. Returns its versions."""
        return None

    def peak_bytes(self, varying: Sequence[Key]) -> int:
        """The memory that each iteration needs, given the inputs that differ among them."""
        raise NotImplementedError

    def run(
        self, first: Any, count: int, shared: dict[Key, Any], rows: dict[Key, Any], wanted: Sequence[Key]
    ) -> list[Any]:
        """Emit `count` iterations at once, and return the stack of each wanted value.

        For the last version of a partitioned array, it is the whole array with all their writes.
        """
        raise NotImplementedError

    def around(self, emit: Graph) -> list[Any]:
        """``emit(written)``, which emits the whole loop and gives a result for each output. It updates `written`."""
        return emit([])


class Target:
    """One framework, as the optimiser sees it. Each default declines."""

    def device(self) -> str:
        """Where the graph will probably run: "cpu", "gpu" or "tpu"."""
        return "cpu"

    def conditional_factor(self) -> int:
        """How many times dearer a conditional is here than in a compiled graph."""
        return 1

    def kept_state(self, value: Any) -> object:
        """The container, if this is a model that has one, whose arrays a graph keeps from call to call."""
        return None

    def constant_truth(self, condition: Any) -> bool | None:
        """The truth of a traced boolean that no input decides, outside any loop. None if that is not known."""
        return None

    def erasable(self) -> Callable[[], bool] | None:
        """A test of whether all that is emitted from now on will vanish if nothing uses it. None if it will not."""
        return None

    def summarise(self, graph: Graph) -> Summary:
        """For a result of `Backend.trace`."""
        raise NotImplementedError

    def select(self, predicate: Any, if_true: Graph, if_false: Graph) -> list[Any] | None:
        """`Backend.cond` by running both arms, of which neither has an obstacle. If None, it has emitted nothing."""
        return None

    def against_staging(self, body: Graph, ends: Sequence[End]) -> str:
        """Why a loop that Python could make should stay there, or nothing. `body` is a result of `Backend.trace`."""
        return ""

    def prefers_unrolled(self, body: Graph, has_rows: bool) -> bool:
        """Whether a loop that could be unrolled should be, however long. With `has_rows` it runs over an array."""
        return False

    def against_order(self, body: Graph) -> str:
        """The same, once it has turned out that its iterations cannot run at once."""
        return ""

    def speculate(self, graph: Graph, taken: Any, inputs: list[Any]) -> list[Any]:
        """Emit a result of `Backend.trace` with no conditional. Its results matter only where `taken` holds."""
        raise NotImplementedError

    def iteration(
        self,
        function: Graph,
        inputs: list[ArrayType],
        counter: Bounds,
        bounds_of: Callable[[Any], Bounds | None],
        start: Start,
    ) -> Iteration | None:
        """Trace `function`, which calls `speculate`. `bounds_of` tells what is known of an integer from outside."""
        return None

    def unchecked(self, emit: Callable[[], list[Any]]) -> list[Any]:
        """The flags that ``emit()`` gives, out of sight of a framework's own checks for NaN and the like."""
        return emit()

    def with_derivative_of(self, fast: Callable[..., Any], exact: Callable[..., Any], operands: list[Any]) -> Any:
        """Two functions of one value, of which only the second has the right derivative."""
        return exact(*operands)

    def gate(self, used: Any, value: Any, harmless: Any) -> Any:
        """``where(used, value, harmless)``, of which only a derivative or a check of the framework's has need."""
        return None

    def dot(self, first: Any, second: Any) -> Any:
        """The sum of the products of two vectors of floats, at their full precision, or None."""
        return None

    def first_extreme(self, is_greatest: bool, stacks: list[Any]) -> list[Any] | None:
        """The row of each stack at the first one's `argmax` or `argmin`, which meets no NaN, in one reduction."""
        return None

    def unrolled(
        self, body: Graph, state: list[Any], sequences: list[Any], length: int, factor: int
    ) -> tuple[list[Any], list[Any]] | None:
        """`Backend.loop` with no early stop, with `factor` copies of the body. If None, it has emitted nothing."""
        return None
