"""Making one value out of what two paths leave behind."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from autograph_lite.conversion.frames import user_location
from autograph_lite.frameworks.backend import ArrayType, Backend, Extended, Graph
from autograph_lite.runtime.heap import merged_containers
from autograph_lite.runtime.heap.reachability import Heap, replaced
from autograph_lite.runtime.staging.blocks import Outcome
from autograph_lite.runtime.values import aliases, facts, mismatches
from autograph_lite.runtime.values.mismatches import BRANCHES
from autograph_lite.runtime.values.trees import Tree, is_equal, is_numeric
from autograph_lite.runtime.values.unusable import Invalidated

# Makes the merged value, once the conditional has been emitted.
Plan = Callable[[], Any]
_UNUSED = object()


class _Output(NamedTuple):
    sources: tuple[Any, Any]
    type: ArrayType


class Merge:
    """Plans the values after a conditional, and collects the results that the conditional must have."""

    def __init__(self, backend: Backend, predicate: Any, arms: tuple[Outcome, Outcome]) -> None:
        self._backend, self._predicate, self._arms = backend, predicate, arms
        self._outputs: list[_Output] = []
        self.results: list[Any] = []
        self.copies: list[tuple[Any, Any, str]] = []
        self._plans: dict[tuple[int, int], Plan] = {}  # One pair of objects gives one object, so aliases survive.
        self._kept: list[tuple[Heap, dict[int, Plan]]] = []
        self._token = object()

    def both(self, a: Tree, b: Tree, label: str) -> Plan:
        """The value that is `a` if the predicate holds, and `b` if not."""
        key = id(a.value), id(b.value)
        if key not in self._plans:
            self._plans[key] = self._both(a, b, label)
        return self._plans[key]

    def _both(self, a: Tree, b: Tree, label: str) -> Plan:
        if a.value is b.value or type(a.value) is Invalidated:
            return lambda: a.value
        if type(b.value) is Invalidated:
            return lambda: b.value
        if (others := a.aligned(b)) is not None:
            pairs = enumerate(zip(a.children, others, strict=True))
            return self._container(a, b, [self.both(x, y, label + a.label(i)) for i, (x, y) in pairs], label)
        if is_numeric(a.value) and is_numeric(b.value):
            return self.numbers(self._arms[0].current(a.value), self._arms[1].current(b.value), label)
        if a.node is None and b.node is None and is_same_constant(a.value, b.value):
            return lambda: a.value
        raise mismatches.mismatch(self._backend, a, b, label, BRANCHES)

    def _container(self, a: Tree, b: Tree, parts: list[Plan], label: str) -> Plan:
        built: list[Any] = []

        def build() -> Any:
            if not built and a.node:
                built.append(a.node.rebuild([part() for part in parts]))
                if merged_containers.is_mutable(a.value):
                    self.copies += [(built[0], a.value, label), (built[0], b.value, label)]
            return built[0]

        return build

    def numbers(self, a: Any, b: Any, label: str) -> Plan:
        if type(a) is Invalidated or type(b) is Invalidated:
            return lambda: a if type(a) is Invalidated else b
        # Inside its own arm, the predicate is a known constant.
        x, y = True if a is self._predicate else a, False if b is self._predicate else b
        if is_equal(x, y) and ((x is a and y is b) or facts.python_types(self._predicate)):
            return lambda: x
        if x is True and y is False:
            flag = self._predicate if a is not x or b is not y else self._python_bool()
            return lambda: flag
        types = [mismatches.type_of(self._backend, value, label) for value in (x, y)]
        return self._output((x, y), mismatches.common_type(self._backend, types[0], types[1], label, BRANCHES))

    def _python_bool(self) -> Any:
        """The predicate, as an object of its own that stands for True or False."""
        if facts.python_types(self._predicate) == {bool}:
            return self._predicate
        return facts.as_python(self._backend.apply("copy", self._predicate), bool)

    def only(self, value: Any, side: int, old: Any) -> Plan:
        """The value of one arm, where nothing reads the other's. Its objects are kept, and their arrays replaced."""
        arm = self._arms[side]
        made = Heap([(value, "")], old)
        plans = {id(array): self._from_one_arm(array, side) for array, _ in made.arrays if arm.is_inner(array)}
        self._kept.append((made, plans))
        return lambda: replaced(value, {key: plan() for key, plan in plans.items()})

    def _from_one_arm(self, array: Any, side: int) -> Plan:
        sources = (array, _UNUSED) if side == 0 else (_UNUSED, array)
        key = id(sources[0]), id(sources[1])
        if key not in self._plans:
            self._plans[key] = self._output(sources, self._backend.type_of(array))
        return self._plans[key]

    def _output(self, sources: tuple[Any, Any], of: ArrayType) -> Plan:
        position = len(self._outputs)
        self._outputs.append(_Output(sources, of))
        return lambda: self.results[position]

    def emit(self, *, has_effects: bool, in_test: bool) -> None:
        if self._outputs or has_effects:
            self._finish(self._backend.cond(self._predicate, self._arm(0), self._arm(1), in_test=in_test))

    def select(self) -> None:
        """Emit no conditional: both arms' values exist already."""
        pairs = zip(self._arm(0)([]), self._arm(1)([]), strict=True)
        self._finish([self._backend.apply("where", self._predicate, a, b) for a, b in pairs])

    def _arm(self, side: int) -> Graph:
        backend, arm, outputs = self._backend, self._arms[side], self._outputs

        def run(_: list[Any]) -> list[Any]:
            results = arm.graph([])
            return [
                backend.filler(of)
                if sources[side] is _UNUSED
                else mismatches.cast(backend, arm.resolve(sources[side], results), of)
                for sources, of in outputs
            ]

        return Extended(run, arm.graph)

    def _finish(self, results: list[Any]) -> None:
        taken = {id(source) for output in self._outputs for source in output.sources}
        for result, (sources, of) in zip(results, self._outputs, strict=True):
            if id(result) in taken:  # A framework may hand back an object that is in use, or one object twice.
                result = self._backend.apply("copy", result)
            taken.add(id(result))
            self.results.append(result)
            used = {side: source for side, source in enumerate(sources) if source is not _UNUSED}
            inherit(self._backend, result, of, list(used.values()))
            if of.shape:
                arrays = {side: source for side, source in used.items() if aliases.has_axes(source)}
                possible = [aliases.chosen(aliases.origins(a), self._token, side) for side, a in arrays.items()]
                aliases.set_origins(result, set().union(*possible))
        for made, plans in self._kept:
            made.replace({key: plan() for key, plan in plans.items()})


def inherit(backend: Backend, result: Any, of: ArrayType, sources: list[Any]) -> None:
    """Note on `result` what it would have been in Python, where it is one of `sources`."""
    if of.shape:
        scalars = [source for source in sources if not aliases.has_axes(source)]
        if any(backend.is_traced(scalar) or bool(scalar) for scalar in scalars):  # A sum of zeros is zero at any size.
            facts.set_widened(result, user_location())
        elif location := next(filter(None, map(facts.widened_at, sources)), None):
            facts.set_widened(result, location)
        return
    kinds = [facts.python_types(source) for source in sources]
    if any(kinds):
        facts.as_python(result, *frozenset().union(*(found or {object} for found in kinds)))


def is_same_constant(a: Any, b: Any) -> bool:
    """Equal, and not two mutable objects that happen to be equal for now."""
    return is_equal(a, b) and (type(a).__hash__ is not None or isinstance(a, slice))


def select(backend: Backend, predicate: Any, a: Any, b: Any, label: str) -> Any:
    """``a if predicate else b``, for values that are both computed already."""
    merge = Merge(backend, predicate, (Outcome(), Outcome()))
    plan = merge.both(Tree(a), Tree(b), label)
    merge.select()
    value = plan()
    merged_containers.record(merge.copies, holding=value)
    return value
