"""The stand-ins for the owner of an item or an attribute. An owner that needs none stands for itself."""

from __future__ import annotations

import collections
import functools
import operator
from collections.abc import Sequence
from typing import Any

from autograph_lite.conversion.frames import refusal
from autograph_lite.frameworks.active import active_backends, array_backend, tracer_backend, tracing, tracing_backend
from autograph_lite.runtime.context import state
from autograph_lite.runtime.heap import caches, hooks, lasting, merged_containers, views
from autograph_lite.runtime.operators import sizes
from autograph_lite.runtime.operators.branches import Thunk
from autograph_lite.runtime.operators.indexing.arrays import ArrayItems
from autograph_lite.runtime.operators.indexing.containers import ContainerItems
from autograph_lite.runtime.operators.indexing.references import ReferenceItems
from autograph_lite.runtime.operators.special_methods import class_attribute, converted, is_builtin, special_method
from autograph_lite.runtime.staging.deferred_text import Text
from autograph_lite.runtime.values.absences import without_absent
from autograph_lite.runtime.values.aliases import is_numpy
from autograph_lite.runtime.values.libraries import library_of
from autograph_lite.runtime.values.stand_ins import is_stand_in

_CONTAINERS = (list, tuple, dict, range, str, collections.deque)
_VIEW_ATTRIBUTES = ("T", "mT")
AS_NUMPY: list[Any] = []  # `library/numpy/attributes.py` puts here what gives an array NumPy's attributes.


def items(owner: object, widths: Sequence[Thunk | None] = ()) -> Any:
    """What to index in place of `owner`. `widths` gives the size of each slice in the index, where it is known."""
    if not tracing():
        return plain_items(owner)
    kind = type(owner)
    if array_backend(owner) or is_numpy(owner):
        return ArrayItems(owner, widths)
    if issubclass(kind, _CONTAINERS) and not hasattr(class_attribute(kind, "__getitem__"), "__code__"):
        return ContainerItems(owner)
    for backend in active_backends():
        if backend.is_reference(owner):
            return ReferenceItems(backend, owner)
    return owner if is_builtin(kind) or is_stand_in(owner) else _ObjectItems(owner)


def plain_items(owner: object) -> Any:
    """The same, where nothing is traced."""
    kind = type(owner)
    if kind is list or kind is dict or kind is str or kind is tuple:  # Not `in`: a metaclass may define equality.
        return owner
    backend = array_backend(owner)
    return ArrayItems(owner) if backend and backend.immutable_arrays else owner


class _ObjectItems:
    __slots__ = ("_owner",)

    def __init__(self, owner: Any) -> None:
        self._owner = owner

    def __getitem__(self, index: object) -> Any:
        if (type(index) is Text or tracer_backend(index)) and (parts := _parts_of_model(self._owner)) is not None:
            return ContainerItems(parts)[index]
        if method := special_method(self._owner, "__getitem__"):
            return method(index)
        return converted(self._owner.__getitem__)(index) if state.stand_ins else self._owner[index]

    def __setitem__(self, index: object, value: object) -> None:
        if method := special_method(self._owner, "__setitem__"):
            method(index, value)
        elif library_of(type(self._owner)):
            converted(self._owner.__setitem__)(index, value)
        elif state.stand_ins:
            converted(operator.setitem)(self._owner, index, value)
        else:
            self._owner[index] = value

    def __delitem__(self, index: object) -> None:
        del self._owner[index]


def _parts_of_model(owner: Any) -> Any:
    """A framework's or a library's own list or dict of layers, as a builtin one. None for anything else."""
    if (library := library_of(type(owner))) and not special_method(owner, "__getitem__"):
        return library.items(owner)
    module = str(getattr(class_attribute(type(owner), "__getitem__"), "__module__", "")).partition(".")[0]
    if not any(each.framework == module and each.holds_state(owner) for each in active_backends()):
        return None
    return dict(owner.items()) if hasattr(type(owner), "keys") else list(owner)


def attributes(owner: object) -> Any:
    """What to take an attribute of in place of `owner`."""
    if array_backend(owner):
        return AS_NUMPY[0](owner) if state.numpy else _ArrayAttributes(owner)
    if not tracing():
        return owner
    if is_stand_in(owner):
        return AS_NUMPY[0](owner) if state.numpy and owner.staged_is_array else owner.staged_attributes()
    hooks.before_attribute(owner)
    if state.numpy and is_numpy(owner) and is_builtin(type(owner)):
        return _NumPyAttributes(owner)
    return owner if is_builtin(type(owner)) and not type(owner).__dictoffset__ else _Properties(owner)


def _owner(stand_in: object) -> Any:
    return object.__getattribute__(stand_in, "owner")


class _Attributes:
    __slots__ = ("owner",)

    def __init__(self, owner: Any) -> None:
        object.__setattr__(self, "owner", owner)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(_owner(self), name, value)

    def __delattr__(self, name: str) -> None:
        hooks.before_attribute_store(_owner(self), name)
        delattr(_owner(self), name)
        caches.emptied(_owner(self), name)


class _ArrayAttributes(_Attributes):
    __slots__ = ()

    def __getattribute__(self, name: str) -> Any:
        array = _owner(self)
        if name in _VIEW_ATTRIBUTES and (backend := array_backend(array)):
            return views.rearranged(backend, array, operator.attrgetter(name))
        if name in ("real", "imag") and (backend := array_backend(array)) and backend.immutable_arrays:
            return views.component(backend, array, name, operator.attrgetter(name))
        if name in sizes.ATTRIBUTES and (backend := tracer_backend(array)):
            return sizes.attribute(backend, array, name)
        found = getattr(array, name)
        return views.flatten(found, array) if name == "flatten" else found

    def __setattr__(self, name: str, value: object) -> None:
        if name == "data" and tracer_backend(_owner(self)) and value is not _owner(self):
            cause = "A tensor's `data` is assigned, and a graph would go on with the old elements"
            raise refusal(cause, "Bind a new tensor, or use copy_().")
        setattr(_owner(self), name, value)


class _NumPyAttributes(_Attributes):
    __slots__ = ()

    def __getattribute__(self, name: str) -> Any:
        array, take = _owner(self), operator.attrgetter(name)
        return views.of_numpy(tracing_backend(), array, take) if name in _VIEW_ATTRIBUTES else take(array)


def _missing(owner: object, name: str) -> AttributeError:
    return AttributeError(f"'{type(owner).__name__}' object has no attribute '{name}'")


class _Properties(_Attributes):
    """Runs the user's properties converted."""

    __slots__ = ()

    def __getattribute__(self, name: str) -> Any:
        owner = _owner(self)
        kind, found = type(owner), class_attribute(type(owner), name)
        lasting.note_read(owner, name)
        if class_attribute(kind, "__getattribute__") is not object.__getattribute__:
            return getattr(owner, name)
        if type(found) is functools.cached_property and name not in getattr(owner, "__dict__", (name,)):
            caches.filling(owner, name)
            return vars(owner).setdefault(name, converted(found.func)(owner))
        if type(found) is not property or found.fget is None:
            value = getattr(owner, name)
            if name == "__dict__" and state.stand_ins:
                return without_absent(value)
            return value.staged_present(_missing(owner, name)) if is_stand_in(value) else value
        try:
            return converted(found.fget)(owner)
        except AttributeError:
            if (fallback := class_attribute(kind, "__getattr__")) is None:
                raise
        return fallback(owner, name)

    def __setattr__(self, name: str, value: object) -> None:
        owner = _owner(self)
        found = class_attribute(type(owner), name)
        if type(found) is property and found.fset and class_attribute(type(owner), "__setattr__") is object.__setattr__:
            converted(found.fset)(owner, value)
        else:
            hooks.before_attribute_store(owner, name)
            setattr(owner, name, value)
        if state.merged:
            merged_containers.verify(owner)
