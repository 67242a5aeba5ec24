"""Running a `TypeSpec` on a value. A fault in the spec is refused here, before it can put a wrong value in a graph."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

from autograph_lite.conversion.frames import refusal
from autograph_lite.errors import AutoGraphError
from autograph_lite.frameworks.active import array_backend
from autograph_lite.frameworks.backend import Node
from autograph_lite.runtime.values.type_specs import TypeSpec, attributes_of


class SpecKey(NamedTuple):
    """What two values must share to be one value of a graph."""

    kind: type
    spec: TypeSpec
    size: int | None  # None where the components are not a tuple.


def spec_node(spec_class: type[TypeSpec], value: object) -> Node:
    """`value` taken apart by its spec."""
    name, kind = spec_class.__name__, type(value)
    spec = _call(spec_class, "from_value", value)
    if not isinstance(spec, TypeSpec):
        raise refusal(f"{name}.from_value returned {spec!r}", f"Return a {name}.")
    components = _call(spec, "to_components", value)
    # A value is taken apart after the branch that made it has been closed, where nothing can be computed from it.
    twice = zip(_flat(components), _flat(_call(spec, "to_components", value)), strict=False)
    if any(first is not second and array_backend(first) for first, second in twice):
        raise refusal(f"{name}.to_components computes new arrays", "Return the arrays that the value holds.")
    is_tuple = type(components) is tuple

    def rebuild(parts: list[Any]) -> Any:
        new = _call(spec, "from_components", tuple(parts) if is_tuple else parts[0])
        if type(new) is not kind:
            cause = f"{name}.from_components made a {type(new).__name__} in place of a {kind.__name__}"
            raise refusal(cause, f"Register a spec for {kind.__name__}, or keep the class in this spec.")
        lost = sorted(attributes_of(value).keys() - attributes_of(new).keys())
        if lost := [key for key in lost if not isinstance(getattr(kind, key, None), functools.cached_property)]:
            cause = f"{name}.from_components made a {kind.__name__} without the attribute `{lost[0]}`"
            raise refusal(cause, "Make it a component, or keep it in the spec.")
        return new

    children = list(components) if is_tuple else [components]
    return Node(children, SpecKey(kind, spec, len(children) if is_tuple else None), rebuild)


def _flat(value: Any) -> list[Any]:
    if type(value) not in (tuple, list, dict):
        return [value]
    return [leaf for part in (value.values() if type(value) is dict else value) for leaf in _flat(part)]


def _call(spec: object, method: str, argument: object) -> Any:
    try:
        return getattr(spec, method)(argument)
    except AutoGraphError:
        raise
    except Exception as error:  # Left alone, a ValueError would be taken for the program's own and staged as a check.
        name = (spec if isinstance(spec, type) else type(spec)).__name__
        summary = f"{type(error).__name__}: {error}".splitlines()[0].rstrip(".")
        remedy = "A spec only moves components, which may be traced: it must not test them or compute with them."
        raise refusal(f"{name}.{method} raised {summary}", remedy) from error
