"""Making one value out of several, of which a traced value chooses one."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from autograph_lite.conversion.frames import user_location
from autograph_lite.frameworks.backend import ArrayType, Backend
from autograph_lite.runtime.context import keep_in_python, state
from autograph_lite.runtime.heap import identities, merged_containers
from autograph_lite.runtime.values import aliases, facts, forms, knowledge, recipes
from autograph_lite.runtime.values.forms import UNUSED, Form, Position
from autograph_lite.runtime.values.join import join
from autograph_lite.runtime.values.mismatches import BRANCHES, Place, Sides
from autograph_lite.runtime.values.stand_ins import is_stand_in
from autograph_lite.runtime.values.trees import Tree, is_equal, take_apart

_Key = tuple[int, ...]  # The identities of the values on each side. The same ones give one result, so aliases survive.


class Merged(NamedTuple):
    """A value that is yet to be made."""

    form: Form
    sources: Sequence[Tree]
    place: Place


class Merge:
    """Collects the arrays that the graph must choose among. The caller emits the choice, and then takes the values."""

    def __init__(
        self,
        backend: Backend,
        chooser: Any,
        sides: Sides,
        is_inner: Callable[[object], bool] = lambda value: False,
        choice: object = None,
    ) -> None:
        """`is_inner` says whether a value exists only inside the graph of one side."""
        self._backend, self._chooser, self._sides, self._is_inner = backend, chooser, sides, is_inner
        self._location = user_location()
        self._choice = choice or object()
        if state.stored:
            merged_containers.note_decided(self._choice)
        # Unrolling the loops would make the choice in Python, which is better than any stand-in.
        self.widens = not (facts.are_static(chooser) and any(loop.can_unroll for loop in state.loops))
        self.outputs: dict[_Key, Position] = {}
        self._arrays: dict[_Key, Any] = {}
        self._hoisted: dict[int, Merged] = {}
        self._containers: dict[_Key, Any] = {}

    def add(self, sources: Sequence[Tree], label: str, *, widens: bool = True) -> Merged:
        place = Place(label, self._sides, self._location, self.widens and widens)
        form = functools.reduce(lambda a, b: join(self._backend, a, b, place), map(forms.form_of, sources))
        for position in forms.positions(form, sources):
            key = _key(position.values)
            if key not in self._arrays and key not in self.outputs:
                if (known := self._without_choice(position.values)) is UNUSED:
                    self.outputs[key] = position
                else:
                    self._arrays[key] = known
        if state.merged and label and self._sides is BRANCHES:
            self._hoist_choosers(sources)
        return Merged(form, sources, place)

    def _hoist_choosers(self, sources: Sequence[Tree]) -> None:
        """After ``a if c else b if d else e``, only `d` says whether it is `b`."""
        for side, source in enumerate(sources):
            for container in _containers(source):
                for chooser in identities.choosers(merged_containers.identity_of(container)):
                    if id(chooser) not in self._hoisted and self._is_inner(chooser):
                        trees = [Tree(chooser if at == side else UNUSED) for at in (0, 1)]
                        self._hoisted[id(chooser)] = self.add(trees, "")

    def _identity(self, sources: list[Any]) -> identities.Identity:
        def outer(chooser: object) -> Any:
            return self.value(self._hoisted[id(chooser)]) if id(chooser) in self._hoisted else None

        used = [source for source in sources if source is not UNUSED]
        sides = [
            identities.moved_out(merged_containers.identity_of(each if each is not UNUSED else used[0]), outer)
            for each in sources
        ]
        return identities.chosen(self._backend, self._chooser, sides)

    def _without_choice(self, values: list[Any]) -> Any:
        """The result, if the graph need not choose it. Otherwise UNUSED."""
        used = [value for value in values if value is not UNUSED]
        if len(used) == 1:
            return UNUSED if self._is_inner(used[0]) or type(used[0]) is forms.Computed else used[0]
        if self._sides is not BRANCHES:
            return UNUSED
        predicate, (a, b) = self._chooser, values
        x, y = self._on_side(a, 0), self._on_side(b, 1)
        if is_equal(x, y) and ((x is a and y is b) or facts.python_types(predicate)):
            return x
        if x is not True or y is not False:
            return UNUSED
        if a is not x or b is not y or facts.python_types(predicate) == {bool}:
            return predicate
        copy = recipes.noted(facts.as_bool(self._backend.apply("copy", predicate), predicate), bool, predicate)
        return knowledge.testing(copy, predicate, [True])

    def _on_side(self, value: object, side: int) -> Any:
        """Inside its own arm, a predicate is a known constant."""
        return not side if value is self._chooser and self._sides is BRANCHES else value

    def operands(self, side: int, resolve: Callable[[Any], Any] = lambda value: value) -> list[Any]:
        """The arrays that one side gives."""
        values = [(form, self._on_side(values[side], side)) for _, form, values in self.outputs.values()]
        return [array for form, value in values for array in form.pack(self._backend, value, resolve)]

    def finish(self, results: list[Any], known: Mapping[int, knowledge.Known]) -> None:
        """Take the arrays that the graph has chosen. `known` has what holds on each side that does not raise."""
        in_use = (value for position in self.outputs.values() for value in position.values)
        arrays = iter(distinct(self._backend, results, in_use))
        is_static = facts.are_static(self._chooser)
        for key, (_, form, values) in self.outputs.items():
            if not is_static:
                form = form._replace(facts=form.facts._replace(is_static=False))
            result = self._arrays[key] = form.unpack(arrays)
            if state.axes and self._sides is BRANCHES:
                self._note_recipe(result, values)
            if form.type.shape:
                sides = {side: aliases.origins(value) for side, value in enumerate(values) if aliases.has_axes(value)}
                aliases.set_origins(result, aliases.either(sides, self._choice))
        if state.stand_ins:
            columns = [position.values for position in self.outputs.values()]
            given = [(holds, [flag_or_none(values[side]) for values in columns]) for side, holds in known.items()]
            knowledge.relate(self.results(), given)

    def _note_recipe(self, result: object, values: list[Any]) -> None:
        sides = [0 if value is UNUSED else value for value in values]
        if (chooser := recipes.recipe_of(self._chooser)) and all(map(recipes.is_plain, sides)):
            recipes.attach(result, recipes.chosen(chooser, sides))
        elif chooser and any(is_promoted(self._backend, side, self._backend.type_of(result)) for side in sides):
            if chooser.is_known():
                raise keep_in_python("its plain values choose between arrays of two types")

    def results(self) -> list[Any]:
        return [self._arrays[key] for key in self.outputs]

    def value(self, merged: Merged) -> Any:
        def adopt(copy: object, sources: list[Any]) -> Any:
            if _key(sources) not in self._containers:
                self._containers[_key(sources)] = copy = _original_if_same(copy, sources)
                if merged.place.label and not any(copy is source for source in sources):
                    is_tracked = merged_containers.is_mutable(copy) or not is_stand_in(copy)
                    identity = self._identity(sources) if is_tracked else None
                    merged_containers.link(copy, sources, self._choice, merged.place, identity)
            return self._containers[_key(sources)]

        arrays = (self._arrays[_key(position.values)] for position in forms.positions(merged.form, merged.sources))
        return forms.assemble(merged.form, merged.sources, arrays, adopt)


def _containers(tree: Tree) -> list[object]:
    """The mutable copies in it."""
    found = [tree.value] if merged_containers.is_copy(tree.value) and merged_containers.is_mutable(tree.value) else []
    return found + [each for child in tree.children if child.node for each in _containers(child)]


def is_promoted(backend: Backend, value: object, to: ArrayType) -> bool:
    """Whether this is an array with a dtype or a shape of its own, which is not that one."""
    if not backend.is_array(value) or facts.python_types(value):
        return False
    of = backend.type_of(value)
    return (of.dtype != to.dtype or len(of.shape) != len(to.shape)) and not (of.weak and not of.shape)


def flag_or_none(value: object) -> Any:
    return None if value is UNUSED else value


def _original_if_same(copy: object, sources: list[Any]) -> Any:
    """A container that is an alternative on one side only needs no copy, unless the graph has chosen its contents."""
    used = [source for source in sources if source is not UNUSED]
    if len(used) == 1 and type(used[0]) is type(copy) and (a := take_apart(copy)) and (b := take_apart(used[0])):
        if _key(a.children) == _key(b.children) and is_equal(a.key, b.key):
            return used[0]
    return copy


def _key(values: list[Any]) -> _Key:
    return tuple(map(id, values))


def distinct(backend: Backend, results: Iterable[Any], in_use: Iterable[Any]) -> list[Any]:
    """`results` as objects of their own. A framework may hand back one that is in use, or one object twice."""
    taken, own = set(map(id, in_use)), []
    for result in results:
        own.append(backend.apply("copy", result) if id(result) in taken else result)
        taken.add(id(result))
    return own


def select(backend: Backend, predicate: object, a: object, b: object, label: str) -> Any:
    """``a if predicate else b``, for values that are both computed already. The runtime's own have no `label`."""
    merge = Merge(backend, predicate, BRANCHES)
    known, trees = {side: knowledge.assumed(state.known, predicate, [not side]) for side in (0, 1)}, []
    for side, value in enumerate((a, b)):
        with knowledge.knowing(known[side]):
            trees.append(Tree(value))
    merged = merge.add(trees, label)
    pairs = zip(merge.operands(0), merge.operands(1), strict=True)
    merge.finish([backend.apply("where", predicate, x, y) for x, y in pairs], known)
    return merge.value(merged)
