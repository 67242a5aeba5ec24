"""How a user's class is taken apart into what a graph carries and what stays fixed."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

from autograph_lite.registry import Registry, is_redefinition

S = TypeVar("S", bound="type[TypeSpec]")


class TypeSpec:
    """The static part of a value of `value_type`, with the means to take such a value apart and to rebuild it.

    Subclass it, and register the subclass with ``type_specs.register``. Specs are equal when their attributes are.
    """

    __module__ = "autograph_lite"

    value_type: ClassVar[type]

    @classmethod
    def from_value(cls, value: object) -> TypeSpec:
        """The spec of `value`."""
        return cls()

    def to_components(self, value: object) -> Any:
        """The arrays and numbers that `value` holds, as they are: in a tuple, or any container that a graph carries."""
        raise NotImplementedError("to_components is not defined")

    def from_components(self, components: object) -> Any:
        """A value of this spec that holds `components`, which may be traced."""
        raise NotImplementedError("from_components is not defined")

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and attributes_of(self) == attributes_of(other)

    def __hash__(self) -> int:
        return hash(type(self))  # The attributes need not be hashable.

    def __repr__(self) -> str:
        shown = ", ".join(f"{name}={value!r}" for name, value in attributes_of(self).items())
        return f"{type(self).__name__}({shown})"


def attributes_of(instance: object) -> dict[str, Any]:
    """What `instance` has in its ``__dict__`` and its slots."""
    state: Any = object.__getstate__(instance)
    parts = state if type(state) is tuple else (state,)
    return {name: value for part in parts if part for name, value in part.items()}


class TypeSpecRegistry(Registry[type[TypeSpec]]):
    """Subclasses of `TypeSpec` by dotted name."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._by_value_type: dict[int, type[TypeSpec]] = {}  # By identity: a metaclass may redefine hashing.

    def register(self, name: str) -> Callable[[S], S]:  # type: ignore[override]
        """A class decorator that adds a spec under `name`, such as ``"geometry.Length"``."""
        _require_text(name)
        words = name.split(".")
        if len(words) < 2 or not all(word.replace("_", "x").isalnum() for word in words):
            raise ValueError(f"a type spec's name is two or more dotted words, as in 'geometry.Length', not {name!r}")

        def add(spec: S) -> S:
            _require_spec(spec)
            with self._lock:
                known = {key: entry.candidate for key, entry in self._entries.items()}
                if taken := next((key for key, other in known.items() if other is spec), None):
                    raise ValueError(f"The class {spec.__qualname__} is already registered, as '{taken}'")
                if name in known and not is_redefinition(spec, known[name]):
                    where = self._entries[name].registered_at
                    raise ValueError(f"'{name}' is already registered for {known[name].__qualname__}, in {where}")
                for key in [key for key, other in known.items() if is_redefinition(spec, other)]:
                    del self._entries[key]
                super(TypeSpecRegistry, self).register(spec, name)
                self._index()
            return spec

        return add

    def unregister(self, name: str | bytes) -> None:
        with self._lock:
            super().unregister(name)
            self._index()

    def lookup(self, name: str) -> type[TypeSpec]:  # type: ignore[override]
        """The spec class registered as `name`."""
        _require_text(name)
        return super().lookup(name)

    def get_name(self, spec: type[TypeSpec]) -> str:
        """The name under which the class `spec` is registered."""
        _require_spec(spec)
        for name, entry in self._entries.copy().items():
            if entry.candidate is spec:
                return name
        raise ValueError(f"The type spec {spec.__module__}.{spec.__qualname__} is not registered")

    def _missing(self, name: str | bytes) -> Any:
        return _NoSuchSpec(*super()._missing(name).args)

    def _index(self) -> None:
        specs = [entry.candidate for entry in self._entries.values()]
        self._by_value_type = {id(spec.value_type): spec for spec in specs if hasattr(spec, "value_type")}


class _NoSuchSpec(ValueError, LookupError):
    """The `ValueError` of this registry, and the `LookupError` of every other."""


def _require_text(name: object) -> None:
    if not isinstance(name, str):
        raise TypeError(f"a type spec's name is a str, as in register('geometry.Length'), not {name!r}")


def _require_spec(spec: object) -> None:
    if not (isinstance(spec, type) and issubclass(spec, TypeSpec)):
        raise TypeError(f"a type spec is a subclass of TypeSpec, not {spec!r}")


type_specs = TypeSpecRegistry("type spec")


def spec_class_for(kind: type) -> type[TypeSpec] | None:
    """The spec that is registered for `kind`, or else for its nearest base."""
    if known := type_specs._by_value_type:
        for base in kind.__mro__:
            if id(base) in known:
                return known[id(base)]
    return None
