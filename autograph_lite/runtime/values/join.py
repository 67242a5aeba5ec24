"""The one form that covers two. It emits nothing, changes nothing, and is the only source of mismatch errors."""

from __future__ import annotations

import functools
from collections.abc import Callable

from autograph_lite.errors import StagingError
from autograph_lite.frameworks.backend import ArrayType, Backend
from autograph_lite.runtime.values import attachments, dtypes, mismatches
from autograph_lite.runtime.values.facts import Facts, joined_offsets
from autograph_lite.runtime.values.forms import Array, Constant, Form, Record, Unset, generalised, opened
from autograph_lite.runtime.values.gathering import all_refusals
from autograph_lite.runtime.values.intervals import Interval
from autograph_lite.runtime.values.mismatches import Place
from autograph_lite.runtime.values.stand_ins import is_stand_in
from autograph_lite.runtime.values.trees import Tree, is_equal
from autograph_lite.runtime.values.unusable import Invalidated

_INT32 = Interval(-(1 << 31), (1 << 31) - 1)

# A rule gets two opened forms that differ at the top. It gives None, or a `Record` whose example is a stand-in that
# has `staged_parts` for all that either covers. The packages above register theirs when they are imported.
Widening = Callable[[Backend, Form, Form, Place], Form | None]
WIDENINGS: list[Widening] = []
LAST_WIDENINGS: list[Widening] = []  # Those that cover anything.


def join(backend: Backend, a: Form, b: Form, place: Place) -> Form:
    if isinstance(a, Unset) or isinstance(b, Unset):
        return generalised(backend, b if isinstance(a, Unset) else a, place.label)
    if isinstance(a, Constant) and isinstance(b, Constant) and _is_same(a.tree, b.tree):
        return a
    for side in a, b:
        if isinstance(side, Constant) and type(side.tree.contents) is Invalidated:
            return Constant(Tree(side.tree.contents))
    a, b = opened(backend, a, place.label), opened(backend, b, place.label)
    if isinstance(a, Array) and isinstance(b, Array):
        try:
            return join_arrays(backend, a, b, place)
        except StagingError:
            if (wider := _widened(backend, a, b, place)) is None:
                raise
            return wider
    if isinstance(a, Record) and isinstance(b, Record) and (order := a.example.order_of(b.example)) is not None:
        return _join_fields(backend, a, [b.fields[other] for other in order], place)
    if (wider := _widened(backend, a, b, place)) is None:
        raise mismatches.of_structure(a, b, place)
    return wider


def _join_fields(backend: Backend, a: Record, others: list[Form], place: Place) -> Record:
    with all_refusals() as noted:
        places = [place.inside(a.example, index) for index in range(len(others))]
        return Record(a.example, tuple(noted.map(functools.partial(join, backend), a.fields, others, places)))


def _widened(backend: Backend, a: Form, b: Form, place: Place) -> Form | None:
    if all(isinstance(side, Record) and side.example.spec is not None for side in (a, b)):
        return None  # A `TypeSpec` is its author's word on which values may be merged.
    if place.widens or any(isinstance(side, Record) and is_stand_in(side.example.value) for side in (a, b)):
        for rule in (*WIDENINGS, *LAST_WIDENINGS):
            if (wider := rule(backend, a, b, place._replace(widens=True))) is not None:
                return wider
    return None


def _is_same(a: Tree, b: Tree) -> bool:
    """Equal, and not two mutable objects that happen to be equal for now."""
    if a.value is b.value:
        return True
    can_change = type(a.value).__hash__ is None and not isinstance(a.value, slice)
    return a.node is None and b.node is None and not can_change and is_equal(a.value, b.value)


def join_arrays(backend: Backend, a: Array, b: Array, place: Place) -> Array:
    of = _promoted(backend, a.type, b.type, place)
    integers = [side.integer or side for side in (a, b) if side.integer or side.type.kind == "int"]
    array_type = None
    if of.kind == "float":
        is_beside = not of.shape and (a.integer or b.integer or not all(_holds(of, side) for side in integers))
    else:
        integers = [side for side in integers if side.facts.is_python]
        arrays = [side.facts.array_type or side.type for side in (a, b) if not side.facts.is_python]
        if is_beside := of.kind == "int" and bool(integers and arrays):
            array_type = _promoted(backend, arrays[0], arrays[-1], place)
            of = _wide_enough(backend, _promoted(backend, of, array_type, place), integers, place)
            is_narrow = of != array_type or not dtypes.exact_integers(of).covers(_INT32)
            is_beside = is_narrow and array_type.kind == "int" and not of.shape
    facts = _joined_facts(a, b, of, place)
    if not is_beside:
        return Array(of, facts, None, attachments.joined(a.attachment, b.attachment, place.label, place.location))
    integer = join_arrays(backend, integers[0], integers[-1], place)
    return Array(of, facts._replace(range=None, offsets={}, array_type=array_type), integer)


def _wide_enough(backend: Backend, of: ArrayType, integers: list[Array], place: Place) -> ArrayType:
    """A type that holds both the values of this one and these Python integers, such as a uint8's and -1."""
    if all(_holds(of, side) for side in integers):
        return of
    wider = _promoted(backend, of, backend.type_of(0)._replace(weak=False), place)
    if not dtypes.exact_integers(wider).covers(dtypes.exact_integers(of)):
        raise mismatches.of_dtype(of, integers[0].type, place)
    return wider


def _holds(of: ArrayType, integer: Array) -> bool:
    return dtypes.exact_integers(of).covers(integer.facts.span or dtypes.exact_integers(integer.type))


def _promoted(backend: Backend, a: ArrayType, b: ArrayType, place: Place) -> ArrayType:
    """Promote as the eager program would: `0` to a float, and a scalar to a vector."""
    if a == b:
        return a
    if "other" in (a.kind, b.kind) and a.dtype != b.dtype:
        raise mismatches.of_dtype(a, b, place)
    if a.shape and b.shape and not backend.same_shape(a.shape, b.shape):
        raise mismatches.of_shape(a, b, place)
    shape = a.shape or b.shape
    return backend.promote(a._replace(shape=shape), b._replace(shape=b.shape or shape))


def _joined_facts(a: Array, b: Array, of: ArrayType, place: Place) -> Facts:
    x, y = a.facts, b.facts
    scalars = [side.facts for side in (a, b) if side.facts.broadcast_at or not side.type.shape]
    is_zero = bool(scalars) and all(facts.is_zero for facts in scalars)
    if of.shape:
        loses_mask = of.kind != "bool" and any(side.type.kind == "bool" and side.type.shape for side in (a, b))
        return Facts(
            broadcast_at=x.broadcast_at or y.broadcast_at or (place.location if scalars else None),
            is_zero=is_zero,
            mask_at=x.mask_at or y.mask_at or (place.location if loses_mask else None),
            is_numpy=x.is_numpy or y.is_numpy,
        )
    types = x.python_types | y.python_types
    facts = Facts(types, is_static=x.is_static and y.is_static, is_zero=is_zero)
    if types and not (x.python_types and y.python_types):
        facts = facts._replace(python_types=types | {object})
    ranges = [each.range for each in (x, y) if each.range]
    if of.kind in ("bool", "int") and (len(ranges) == 2 or (ranges and object in facts.python_types)):
        facts = facts._replace(range=ranges[0].hull(ranges[-1]))
        return facts._replace(offsets=joined_offsets(x.sums, y.sums)) if x.offsets or y.offsets else facts
    return facts
