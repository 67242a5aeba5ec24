"""A traced tag, and a value for each alternative. Every use is a branch with one arm for each that is possible here."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

from autograph_lite.conversion.frames import is_converted, refusal, user_label
from autograph_lite.frameworks.active import tracer_backend
from autograph_lite.frameworks.backend import Backend, Node
from autograph_lite.runtime.operators.arithmetic import binary, unary
from autograph_lite.runtime.operators.branches import truth
from autograph_lite.runtime.operators.comparisons import compare
from autograph_lite.runtime.operators.indexing.dispatch import attributes, items
from autograph_lite.runtime.operators.loops.iterables import iterable, unpacking
from autograph_lite.runtime.operators.special_methods import converted
from autograph_lite.runtime.staging import checks, diagnosis, journal
from autograph_lite.runtime.staging.branch import stage_if
from autograph_lite.runtime.staging.deferred_text import Shown
from autograph_lite.runtime.values import aliases, facts, forms, knowledge, mismatches
from autograph_lite.runtime.values.codes import code_of
from autograph_lite.runtime.values.forms import UNUSED, Constant, Form, Record, Unset
from autograph_lite.runtime.values.join import join
from autograph_lite.runtime.values.mismatches import Place
from autograph_lite.runtime.values.stand_ins import StandIn, is_stand_in
from autograph_lite.runtime.values.trees import Tree, is_numeric
from autograph_lite.runtime.values.unusable import UNBOUND

MOST_ALTERNATIVES = 256
_MOST_RANKS = 6  # A loop that adds an axis in each iteration would be traced for minutes.


class OneOf(StandIn):
    staged_remedy = "Give it one structure on every path, with a filler and a flag, or test it in converted code."

    def __init__(self, backend: Backend, tag: Any, alternatives: dict[int, Any], label: str) -> None:
        """`alternatives` are by their codes, in rising order. Without a `tag` it is only the example of a form."""
        self.staged_backend, self.staged_tag, self.staged_alternatives = backend, tag, alternatives
        self.staged_label = label
        if tag is not None:
            knowledge.declare(tag, alternatives)

    def staged_refusal(self, use: str) -> Any:
        named = " or ".join(mismatches.describe_value(value) for value in list(self.staged_alternatives.values())[:4])
        cause = f"`{self.staged_label}` is {named}, depending on a traced value, and it {use}"
        values = self.staged_alternatives.values()
        shapes = {str(getattr(each, "shape", ())) for each in values} if all(map(is_numeric, values)) else set()
        remedy = mismatches.ONE_SHAPE if len(shapes) > 1 else self.staged_remedy
        if self.staged_label == "the returned value" and any(each is None for each in values):
            remedy = f"A path that ends with no `return` gives None. {remedy}"
        return mismatches.structure_change(cause, remedy)

    def staged_node(self) -> Node:
        backend, codes, label = self.staged_backend, tuple(self.staged_alternatives), self.staged_label

        def rebuild(parts: list[Any]) -> Any:
            return _made(backend, parts[0], dict(zip(codes, parts[1:], strict=True)), label)

        labels = [" (which alternative)", *[""] * len(codes)]
        return Node([self.staged_tag, *self.staged_alternatives.values()], (OneOf, codes), rebuild, labels)

    def staged_parts(self, other: Tree) -> list[Tree]:
        backend, codes = self.staged_backend, list(self.staged_alternatives)
        if type(other.value) is OneOf:
            tag, found = other.children[0], dict(zip(other.value.staged_alternatives, other.children[1:], strict=True))
        else:
            form = forms.opened(backend, Constant(other), "it")
            code = code_of(backend, form)
            if code not in codes:  # It was widened before it became an alternative, as a scalar is to a vector.
                code = next(each for each in codes if _covers(self.staged_alternatives[each], other))
            tag, found = Tree(code), {code: other}
        return [tag, *(found.get(code) or Tree(UNUSED) for code in codes)]

    def staged_narrowed(self) -> Any:
        possible = knowledge.possible(self.staged_tag) or ()
        left = {code: value for code, value in self.staged_alternatives.items() if code in possible}
        if not left or len(left) == len(self.staged_alternatives):
            return self
        if len(left) == 1:
            (value,) = left.values()
            return value.staged_narrowed() if is_stand_in(value) else value
        return OneOf(self.staged_backend, self.staged_tag, left, self.staged_label)

    def staged_cases(self) -> int:
        return len(self._possible())

    def staged_split(self, use: Callable[[Any], Any]) -> Any:
        return self._split(use, self._possible(), in_test=False)

    def _possible(self) -> list[int]:
        possible = knowledge.possible(self.staged_tag) or ()
        # Where none is possible the line is never reached, and any will do.
        return [code for code in self.staged_alternatives if code in possible] or list(self.staged_alternatives)

    def _split(self, use: Callable[[Any], Any], codes: list[int], in_test: bool) -> Any:
        if len(codes) == 1:
            return _used(use, self.staged_alternatives[codes[0]])
        first, second = codes[: len(codes) // 2], codes[len(codes) // 2 :]
        is_first = knowledge.testing(
            facts.as_bool(self.staged_tag < second[0], self.staged_tag), self.staged_tag, first
        )
        return stage_if(
            self.staged_backend,
            is_first,
            lambda: self._split(use, first, in_test),
            lambda: self._split(use, second, in_test),
            in_test=in_test,
        )

    def _is_among(self, codes: list[int]) -> Any:
        """Whether it is one of these alternatives, which needs no branch."""
        backend, tag, others = self.staged_backend, self.staged_tag, [c for c in self._possible() if c not in codes]
        if not (codes and others):
            return not others
        name, join_name, named = (
            ("equal", "logical_or", codes) if len(codes) <= len(others) else ("not_equal", "logical_and", others)
        )
        tests = [backend.apply(name, tag, code) for code in named]
        result = functools.reduce(functools.partial(backend.apply, join_name), tests)
        return knowledge.testing(facts.as_bool(result, tag), tag, codes)

    def _test(self, test: Callable[[Any], Any], is_static: Callable[[Any], bool]) -> Any:
        codes = self._possible()
        if all(is_static(self.staged_alternatives[code]) for code in codes):
            return self._is_among([code for code in codes if test(self.staged_alternatives[code])])
        return self._split(test, codes, in_test=True)

    def staged_truth(self) -> Any:
        return self._test(truth, _is_constant)

    def staged_compare(self, left: Any, symbol: str, right: Any) -> Any:
        other = right if left is self else left

        def test(value: object) -> Any:
            return compare(value if left is self else left, symbol, value if right is self else right)

        if symbol == "is" and _is_constant(other):
            return self._test(test, lambda value: not (is_stand_in(value) and value.staged_type() is None))
        if symbol in ("==", "!=") or (symbol == "in" and left is self):
            is_plain = all(map(_is_constant, other)) if type(other) in (tuple, list, set) else _is_constant(other)
            return self._test(test, lambda value: is_plain and _is_constant(value))
        return self._split(test, self._possible(), in_test=True)

    def staged_unary(self, symbol: str) -> Any:
        return self.staged_split(lambda value: unary(symbol, value))

    def staged_binary(self, left: Any, symbol: str, right: Any, in_place: bool) -> Any:
        def use(value: object) -> Any:
            return binary(value if left is self else left, symbol, value if right is self else right, in_place=in_place)

        return self.staged_split(use)

    def __radd__(self, left: object) -> Any:
        return binary(left, "+", self)

    def staged_len(self) -> Any:
        return self.staged_split(converted(len))

    def staged_iter(self) -> Any:
        """Sequences of several lengths become one list of a traced length."""
        source = self.staged_split(lambda value: value if aliases.has_axes(value) else converted(list)(value))
        return iterable(source.staged_split(converted(list)) if type(source) is OneOf else source)

    def staged_unpacked(self, targets: tuple[Any, ...]) -> Any:
        if ... in targets:
            return iterable(self)
        return self.staged_split(lambda value: _exactly(unpacking(value, targets), len(targets)))

    def staged_present(self, error: Exception | None) -> Any:
        absent = [code for code in self._possible() if self.staged_alternatives[code] is UNBOUND]
        if absent and error:
            checks.fail_if(self.staged_backend, self._is_among(absent), error)
        left = {code: value for code, value in self.staged_alternatives.items() if value is not UNBOUND}
        if len(left) == len(self.staged_alternatives):
            return self
        return _made(self.staged_backend, self.staged_tag, left, self.staged_label)

    def staged_attributes(self) -> Any:
        return _Attributes(self)

    def staged_shown(self) -> Any:
        codes = list(self.staged_alternatives)
        values = list(self.staged_alternatives.values())
        return Shown(lambda tag, values: values[codes.index(int(tag))], (self.staged_tag, values))

    def __getattr__(self, name: str) -> Any:
        # A method is looked up natively. Anything else that asks is only probing for an attribute.
        if name.startswith("staged_") or not is_converted(sys._getframe(1)):
            raise AttributeError(name)
        return self.staged_split(lambda value: getattr(value, name))

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.staged_split(lambda function: converted(function)(*arguments, **keywords))

    def __getitem__(self, index: object) -> Any:
        return self.staged_split(lambda value: items(value)[index])

    def __setitem__(self, index: object, new: object) -> None:
        def store(value: object) -> None:
            items(value)[index] = new

        self.staged_split(store)

    def __delitem__(self, index: object) -> None:
        def delete(value: object) -> None:
            del items(value)[index]

        self.staged_split(delete)


class _Attributes:
    __slots__ = ("owner",)

    def __init__(self, owner: OneOf) -> None:
        object.__setattr__(self, "owner", owner)

    def __getattribute__(self, name: str) -> Any:
        return _owner(self).staged_split(lambda value: getattr(attributes(value), name))

    def __setattr__(self, name: str, new: object) -> None:
        _owner(self).staged_split(lambda value: setattr(attributes(value), name, new))

    def by_candidates(self, name: str) -> Callable[[Callable[[Any], Any]], None]:
        """See `operators/updates.py`."""

        def store(owner: Any, update: Callable[[Any], Any]) -> None:
            setattr(attributes(owner), name, update(getattr(attributes(owner), name)))

        return lambda update: _owner(self).staged_split(lambda value: store(value, update))

    def __delattr__(self, name: str) -> None:
        _owner(self).staged_split(lambda value: delattr(attributes(value), name))


def _owner(stand_in: _Attributes) -> OneOf:
    owner: OneOf = object.__getattribute__(stand_in, "owner")
    return owner


def _made(backend: Backend, tag: Any, alternatives: dict[int, Any], label: str) -> Any:
    alternatives = {code: value for code, value in alternatives.items() if value is not UNUSED}
    if len(alternatives) == 1:
        return next(iter(alternatives.values()))
    if tag is UNUSED or not alternatives:
        return UNUSED
    if not tracer_backend(tag):
        return alternatives.get(int(tag), UNUSED)
    return OneOf(backend, tag, alternatives, label)


def _used(use: Callable[[Any], Any], value: object) -> Any:
    """Using None as a number fails on that path alone, as in Python."""
    try:
        return use(value)
    except (TypeError, AttributeError) as error:
        if _is_constant(value) or not diagnosis.has_left_the_runtime(error):
            diagnosis.blame_alternative(error)
        raise


def _is_constant(value: object) -> bool:
    """Whether testing and comparing it runs none of the user's code, and reads nothing that may be traced."""
    kind = type(value)
    if value is None or value is UNBOUND or kind is str or kind is bytes:
        return True
    is_member = hasattr(kind, "__members__") and not is_numeric(value)
    return is_member and kind.__eq__ in (object.__eq__, str.__eq__) and not hasattr(kind, "__bool__")


def _covers(alternative: Any, other: Tree) -> bool:
    form = alternative.form if type(alternative) is _Example else None
    if isinstance(form, Record) or (form is None and not is_numeric(alternative)):
        return (form.example if form else Tree(alternative)).aligned(other) is not None
    return is_numeric(other.contents) and not isinstance(form, Constant)


def _exactly(values: Any, count: int) -> tuple[Any, ...]:
    found = tuple(values)
    if len(found) != count:
        many = "too many" if len(found) > count else "not enough"
        raise ValueError(f"{many} values to unpack (expected {count})")
    return found


def _parts(backend: Backend, form: Form) -> tuple[Form, dict[int, Form]]:
    """The form of its tag, and that of each alternative."""
    if isinstance(form, Record) and type(form.example.value) is OneOf:
        return form.fields[0], dict(zip(form.example.value.staged_alternatives, form.fields[1:], strict=True))
    code = code_of(backend, form)
    return Constant(Tree(code)), {code: form}


def union(backend: Backend, a: Form, b: Form, place: Place) -> Form | None:
    (first_tag, first), (second_tag, second) = _parts(backend, a), _parts(backend, b)
    codes = sorted({*first, *second})
    if not 1 < len(codes) <= MOST_ALTERNATIVES:
        return None
    fields = [join(backend, first.get(code, Unset()), second.get(code, Unset()), place) for code in codes]
    if len({len(field.type.shape) for field in fields if isinstance(field, forms.Array)}) > _MOST_RANKS:
        cause = f"`{user_label(place.label)}` is an array of more than {_MOST_RANKS} ranks, depending on a traced value"
        raise refusal(cause, "Give it the same number of axes in every iteration.", place.location)
    examples = {code: _Example(field) for code, field in zip(codes, fields, strict=True)}
    described = " or ".join(map(mismatches.describe_form, fields))
    label = user_label(place.label)
    if not label.startswith("an intermediate"):
        journal.chose(f"{label} is {described}", place.location, about=(label,))
    example = Tree(OneOf(backend, None, examples, label))
    return Record(example, (join(backend, first_tag, second_tag, place), *fields))


class _Example:
    """Holds the place of an alternative in the example of a form."""

    def __init__(self, form: Form) -> None:
        self.form = form
