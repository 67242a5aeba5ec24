"""The values that a graph loop hands from one iteration to the next."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from autograph_lite.frameworks.backend import Backend
from autograph_lite.runtime.heap import merged_containers
from autograph_lite.runtime.staging import ranges
from autograph_lite.runtime.staging.ranges import CarriedRange
from autograph_lite.runtime.values import attachments, dtypes, forms
from autograph_lite.runtime.values.aliases import Origin
from autograph_lite.runtime.values.facts import Facts, facts_of
from autograph_lite.runtime.values.forms import UNUSED, Array, Constant, Form, Path, Record
from autograph_lite.runtime.values.intervals import BOOLEANS
from autograph_lite.runtime.values.join import join, join_arrays
from autograph_lite.runtime.values.mismatches import ITERATIONS, Place
from autograph_lite.runtime.values.stand_ins import is_stand_in
from autograph_lite.runtime.values.trees import Tree
from autograph_lite.runtime.values.unusable import UNBOUND


class Leaf:
    """One number or array of a carry, which the graph holds."""

    def __init__(self, form: Array, first: Any) -> None:
        self.form = form
        self.first = first  # Its value before the loop, or UNUSED.
        self.given: Any = UNUSED  # What the last trace received.
        self.last: Any = UNUSED  # What the last trace left, or UNUSED if that deleted it.
        self.range: CarriedRange | None = None
        self.identity = object()
        self.may_share = False  # Whether it is the mask of a traced size, and may be another's too in all iterations.
        self.older: frozenset[Origin] = frozenset()  # The arrays from before the loop that it may alias.
        self.shared: set[Origin] = set()  # One identity for each other leaf that it may alias.

    def form_inside(self, can_unroll: bool) -> Array:
        """Its form at the start of any iteration."""
        facts, integer = self.form.facts, self.form.integer
        facts = facts._replace(range=None, offsets={}, is_static=facts.is_static and can_unroll)
        facts = facts._replace(is_zero=facts.is_zero and bool(facts.broadcast_at))
        if integer:
            integer = Array(integer.type, Facts(integer.facts.python_types, integer.facts.range))
        elif self.form.type.kind == "bool" and self.form.facts.range:
            facts = facts._replace(range=self.form.facts.range if object in facts.python_types else BOOLEANS)
        return self.form._replace(facts=self.range.inside(facts) if self.range else facts, integer=integer)

    def count_after(self, iterations: int | None) -> int | None:
        """Its value after so many iterations, if each adds the same to it. So a list keeps a plain length."""
        step = facts_of(self.last).offsets if facts_of(self.last).python_types == {int} else {}
        if type(self.first) is not int or iterations is None or list(step) != [self.range]:
            return None
        low, high = step[self.range]
        return self.first + low * iterations if low == high else None

    def form_after(self, backend: Backend, carried: list[CarriedRange], surely_runs: bool, is_static: bool) -> Array:
        """Its form after the loop. `is_static` says that the loop would be unrolled once those around it are."""
        form = self.form_inside(is_static)
        facts = ranges.outside(form.facts, carried)
        if (
            surely_runs
            and self.last is not UNUSED
            and forms.array_form(backend, self.last, "it").type.shape == form.type.shape
        ):
            last, form = facts_of(self.last), form._replace(attachment=attachments.of(self.last))
            if not form.integer:
                kept = facts if last.range else last
                facts = last._replace(range=kept.range, offsets=kept.offsets, is_static=facts.is_static)
        return form._replace(facts=facts)


class Carry:
    """One variable, attribute, item or written array."""

    def __init__(
        self, backend: Backend, label: str, first: Any, may_be_unbound: bool = False, widens: bool = False
    ) -> None:
        self._backend, self._may_be_unbound = backend, may_be_unbound
        self.place = Place.here(label, ITERATIONS)._replace(widens=widens)
        self.first = self._tree(Tree(first))
        self.last = Tree(UNUSED)
        self.form: Form = forms.form_of(self.first)
        self.given: Any = UNUSED
        self._leaves: dict[Path, Leaf] = {}

    def _tree(self, tree: Tree) -> Tree:
        """A read of a variable that may be unbound checks a flag of its own, so any value will do there."""
        return Tree(UNUSED) if tree.value is UNBOUND and self._may_be_unbound else tree

    def leaves(self) -> list[Leaf]:
        return list(self._leaves.values())

    def _adopt(self, form: Form, guesses: dict[Path, Leaf] | None = None) -> None:
        known = self._leaves if _has_layout_of(form, self.form) else {}
        guesses = guesses or (None if known else self._leaves)
        self.form, self._leaves = form, {}
        for path, array, (first, last) in forms.positions(form, [self.first, self.last]):
            leaf = self._leaves[path] = known.get(path) or Leaf(array, first)
            if path not in known:
                leaf.may_share = array.type.kind == "bool" and _is_selection(form, path)
            leaf.form, leaf.last = array, last
            if array.facts.range is None or array.type.kind != "int":
                leaf.range = None
            elif leaf.range is None or leaf.range.limits != dtypes.exact_integers(array.type):
                earlier = guesses[path].range if guesses and path in guesses else None
                limits = dtypes.exact_integers(array.type)
                facts = None if first is UNUSED else facts_of(first)
                leaf.range = CarriedRange(facts, limits, earlier, _is_size(form, path))
                if last is not UNUSED and facts_of(last).range == limits:  # That saves the trace that would find it.
                    leaf.range.guess = limits
            elif last is not UNUSED:
                leaf.range.last = facts_of(last)

    def expect_change(self, like: Carry | None = None) -> None:
        """Carry its numbers from the start, or those that `like` did. That saves the trace that would find them."""
        if like or self.first.value is not True:  # Often the flag of a bound variable. Carried, it would need a check.
            form = self._expected(self.form, like.form if like else None, self.place)
            self._adopt(form, like._leaves if like else None)

    def _expected(self, form: Form, like: Form | None, place: Place) -> Form:
        if isinstance(like, (Constant, forms.Unset)):
            return form
        opened = forms.opened(self._backend, form, place.label)
        if isinstance(opened, Record):
            likes: tuple[Form | None, ...] = (None,) * len(opened.fields)
            if like is not None:
                if not isinstance(like, Record) or opened.example.order_of(like.example) != range(len(likes)):
                    return form
                likes = like.fields
            pairs = enumerate(zip(opened.fields, likes, strict=True))
            fields = (self._expected(field, other, place.inside(opened.example, i)) for i, (field, other) in pairs)
            return Record(opened.example, tuple(fields))
        if isinstance(opened, Array) and isinstance(like, Array) and opened.type.shape in ((), like.type.shape):
            if opened.type.kind != "other" and like.type.kind != "other":
                return join_arrays(self._backend, opened, _type_alone(like), place)
        return opened

    def value(self, arrays: list[Any], choice: object) -> Any:
        """The value that has these arrays for its leaves. `choice` tells the first iteration from later ones."""

        def adopt(copy: object, sources: list[Any]) -> Any:
            merged_containers.link(copy, sources, choice, self.place)
            return copy

        for leaf, array in zip(self.leaves(), arrays, strict=True):
            leaf.given = array
        is_passed_on = isinstance(self.form, Record) and self.last.value is self.given is not UNUSED
        if is_passed_on and all(leaf.given is leaf.first for leaf in self.leaves()):
            self.given = self.first.value  # It was carried in case it changed, and it did not.
        else:
            self.given = forms.assemble(self.form, [self.first, self.last], iter(arrays), adopt)
        return UNBOUND if self.given is UNUSED else self.given

    def join(self, last: Tree, counts_bools: bool) -> bool:
        """Widen the form to cover what an iteration left. Returns whether the body must be traced again."""
        self.last, before = self._tree(last), self.form
        after = before
        if self.last.value is not UNUSED:
            after = join(self._backend, before, forms.form_of(self.last), self.place)
            after = self._without_guesses(before, after, self.first, self.place)
        self._adopt(after)
        return not _is_settled(before, after, counts_bools)

    def _without_guesses(self, before: Form, after: Form, first: Tree, place: Place) -> Form:
        """Where the type has changed, drop the facts that the trace derived from a placeholder of the old type."""
        if isinstance(before, Record) and isinstance(after, Record) and _is_alike(before, after):
            firsts = forms.parts_of(after, first)
            parts = zip(before.fields, after.fields, firsts, strict=True)
            return Record(after.example, tuple(self._without_guesses(*part, place) for part in parts))
        if not (isinstance(before, Array) and isinstance(after, Array)):
            return after
        if before.integer and after.integer and before.integer.facts.range != after.integer.facts.range:
            facts = after.integer.facts  # An integer beside it that grows is given all the room at once.
            facts = facts._replace(range=facts.range and dtypes.exact_integers(after.integer.type))
            return after._replace(integer=after.integer._replace(facts=facts))
        if before.type == after.type or before.integer:
            return after
        if first.value is UNUSED:
            return _type_alone(after)
        return join_arrays(
            self._backend, forms.array_form(self._backend, first.contents, ""), _type_alone(after), place
        )

    def containers(self, tree: Tree) -> Iterator[tuple[Path, Any]]:
        """The containers of `tree`, which is `first` or `last`, that the loop rebuilds."""
        todo: list[tuple[Path, Form, Tree]] = [((), self.form, tree)]
        for path, form, part in todo:
            if isinstance(form, Record) and part.value is not UNUSED:
                children = forms.parts_of(form, part)
                todo += (((*path, i), *pair) for i, pair in enumerate(zip(form.fields, children, strict=True)))
                yield path, part.value


def _stand_in_around(form: Any, path: Path) -> Any:
    for index in path[:-1]:
        form = form.fields[index]
    return form.example.value if path and is_stand_in(form.example.value) else None


def _is_size(form: Form, path: Path) -> bool:
    return (owner := _stand_in_around(form, path)) is not None and path[-1] in owner.staged_sizes


def _is_selection(form: Form, path: Path) -> bool:
    return (owner := _stand_in_around(form, path)) is not None and owner.staged_is_array and path[-1] > 0


def _type_alone(form: Array) -> Array:
    """A form that adds only its type to a join."""
    facts = form.facts
    span = None if object in facts.python_types else facts.range
    kept = Facts(facts.python_types, span, is_static=facts.is_static, is_zero=True)
    return Array(facts.array_type or form.type, kept, None, form.attachment)


def _is_alike(first: Record, second: Record) -> bool:
    return first.example is second.example or first.example.order_of(second.example) is not None


def _has_layout_of(after: Form, before: Form) -> bool:
    """Whether each array of `before` is still at its path, as it is unless a part has been widened."""
    if isinstance(before, Record):
        if not (isinstance(after, Record) and _is_alike(before, after)):
            return False
        return all(map(_has_layout_of, after.fields, before.fields))
    return isinstance(after, Array) or not isinstance(before, Array)


def _is_settled(before: Form, after: Form, counts_bools: bool) -> bool:
    """Whether a body that was traced for one form is right for the other. Ranges are revised on their own."""
    if isinstance(before, Record) and isinstance(after, Record):
        pairs = zip(before.fields, after.fields, strict=False)
        return _is_alike(before, after) and all(_is_settled(a, b, counts_bools) for a, b in pairs)
    if isinstance(before, Array) and isinstance(after, Array):
        return _essentials(before, counts_bools) == _essentials(after, counts_bools)
    if isinstance(before, Constant) and isinstance(after, Constant):
        return before.tree.value is after.tree.value
    return isinstance(before, forms.Unset) and isinstance(after, forms.Unset)


def _essentials(form: Array, counts_bools: bool) -> tuple[object, ...]:
    facts, integer = form.facts, form.integer
    flags = facts.broadcast_at and (True, facts.is_zero), bool(facts.mask_at), facts.is_numpy, form.attachment
    # That a number is an array on some paths matters only to arithmetic on a bool. For flags, that saves a trace.
    is_mixed = counts_bools and form.type.kind == "bool" and object in facts.python_types and (True, facts.range)
    return form.type, integer and (integer.type, integer.facts.range), facts.python_types - {object}, is_mixed, flags
