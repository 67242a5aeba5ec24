"""Functions that are declared interchangeable, and the device that each prefers."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any, NamedTuple, TypeVar

from autograph_lite.conversion import cache
from autograph_lite.conversion.marks import original_code
from autograph_lite.registry import Registry, is_redefinition

F = TypeVar("F")

_DEVICES = {"cpu": "cpu", "gpu": "gpu", "cuda": "gpu", "tpu": "tpu"}


class Info(NamedTuple):
    interface: str
    device: str | None


class Implementation(NamedTuple):
    name: str
    function: Any
    info: Info
    signature: inspect.Signature


# By the identity of each function, and by its place in the source, which a converted copy of it shares.
declared: dict[Any, list[Implementation]] = {}


def _place(function: FunctionType) -> tuple[int, int]:
    return id(function.__globals__), original_code(function.__code__).co_firstlineno


def implementation_of(function: Any) -> Implementation | None:
    """The declaration of `function`, or of the function that it was converted from."""
    for found in declared.get(id(function), ()):
        return found
    if type(function) is FunctionType and (code := original_code(function.__code__)) is not function.__code__:
        cells = set(map(id, function.__closure__ or ()))
        for found in declared.get(_place(function), ()):
            original = found.function
            if code == original_code(original.__code__) and cells <= set(map(id, original.__closure__ or ())):
                return found
    return None


class ImplementationRegistry(Registry[Any]):
    """Implementations by module and qualified name. `implements` adds to it."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._records: dict[str, Implementation] = {}

    def info(self, function: Any) -> Info | None:
        """The `interface` and the `device` that `function` was declared with, or None."""
        found = implementation_of(_unbound(function))
        return found.info if found else None

    def equivalents(self, function: Any) -> list[Any]:
        """The other implementations of its interface, in the order of registration."""
        found = implementation_of(_unbound(function))
        others = [other for other in self._group(found.info.interface) if other is not found] if found else []
        return [_bound_like(function, other.function) for other in others]

    def best(self, function: Any, device: str) -> Any:
        """The implementation that prefers `device`, or else the first. `function` itself if it implements nothing."""
        device, found = _device(device), implementation_of(_unbound(function))
        if found is None:
            return function
        return _bound_like(function, best_of(self._group(found.info.interface), device).function)

    def register(self, candidate: Any, name: str | None = None) -> Any:
        raise TypeError("an implementation is registered with @autograph_lite.implements(interface, device)")

    def unregister(self, name: str | bytes) -> None:
        with self._lock:
            super().unregister(name)
            self._publish({key: record for key, record in self._records.items() if key in self._entries})

    def _group(self, interface: str) -> list[Implementation]:
        return [record for record in self._records.values() if record.info.interface == interface]

    def _declare(self, function: Any, info: Info) -> None:
        name = f"{getattr(function, '__module__', None)}.{getattr(function, '__qualname__', '<lambda>')}"
        name += f"#{id(function):x}" * name.endswith("<lambda>")
        new = Implementation(name, function, info, _signature(function))
        with self._lock:
            if (earlier := implementation_of(function)) is not None:
                raise ValueError(f"{name} already implements '{earlier.info.interface}'")
            records = {**self._records, name: new}  # A new definition takes the old one's place in the order.
            group = [record for record in records.values() if record.info.interface == info.interface]
            if problem := difference(group[0], new):
                raise ValueError(problem)
            for other in group:
                if other is not new and info.device and other.info == info:
                    raise ValueError(f"{other.name} already implements '{info.interface}' for the {info.device}")
            super().register(function, name)
            self._publish(records)

    def _replaces(self, new: Any, old: Any) -> bool:
        return is_redefinition(new, old)

    def _publish(self, records: dict[str, Implementation]) -> None:
        index: dict[Any, list[Implementation]] = {}
        for record in records.values():
            index[id(record.function)] = [record]
            if type(record.function) is FunctionType:
                index.setdefault(_place(record.function), []).append(record)
        self._records = records
        declared.update(index)  # Never emptied on the way: another thread may be looking.
        for key in declared.keys() - index.keys():
            del declared[key]
        cache.clear_derived()  # It may hold one of these as a function that implements nothing.


implementations = ImplementationRegistry("implementation")
group_of = implementations._group


def implements(interface: str | None = None, device: str | None = None) -> Callable[[F], F]:
    """Declare a function interchangeable with the others that implement `interface`.

    In converted code, a call to any of them runs the one that prefers the device that the code will run on, or else
    the first. `device` is ``"cpu"``, ``"gpu"`` (or ``"cuda"``) or ``"tpu"``.
    """
    if not isinstance(interface, str | None):
        raise TypeError(f"implements takes the name of an interface, as in @implements('attention'), not {interface!r}")
    if not interface:
        raise ValueError(
            "implements needs the name of an interface" + f" to go with the device {device!r}" * bool(device)
        )
    info = Info(interface, None if device is None else _device(device))

    def declare(function: F) -> F:
        inner = function.__func__ if isinstance(function, staticmethod | classmethod) else function
        if not callable(inner) or isinstance(inner, type | BuiltinFunctionType | MethodType | functools.partial):
            raise TypeError(f"{function!r} cannot be an implementation. Write a function that calls it.")
        implementations._declare(inner, info)
        return function

    return declare


def best_of(group: list[Implementation], device: str) -> Implementation:
    return next((record for record in group if record.info.device == device), group[0])


def matched_parameters(
    first: inspect.Signature, second: inspect.Signature
) -> list[tuple[inspect.Parameter, inspect.Parameter]]:
    """Pairs of parameters that take the same argument: keyword-only ones of one name, and the rest in order."""
    ours, theirs = dict(first.parameters), dict(second.parameters)
    keyword_only = inspect.Parameter.KEYWORD_ONLY
    shared = [name for name in ours if name in theirs and ours[name].kind is theirs[name].kind is keyword_only]
    by_name = [(ours.pop(name), theirs.pop(name)) for name in shared]
    return [*by_name, *zip(ours.values(), theirs.values(), strict=False)]


def difference(first: Implementation, other: Implementation) -> str | None:
    """Why `other` cannot be called in place of `first`, if there is a reason."""
    ours, theirs = (list(record.signature.parameters.values()) for record in (first, other))
    annotations = [(a.annotation, b.annotation) for a, b in matched_parameters(first.signature, other.signature)]
    annotations.append((first.signature.return_annotation, other.signature.return_annotation))
    if len(ours) != len(theirs):
        what = "the number of parameters"
    elif any(a.kind != b.kind for a, b in zip(ours, theirs, strict=True)):
        what = "the kind of a parameter"
    elif not all(_agree(*pair) for pair in annotations):
        what = "an annotation"
    else:
        return None
    return (
        f"{other.name}{other.signature} differs in {what} from {first.name}{first.signature}, "
        f"the first implementation of '{first.info.interface}'"
    )


def _signature(function: Any) -> inspect.Signature:
    try:
        return inspect.signature(function, eval_str=True)
    except (NameError, AttributeError, SyntaxError, TypeError):  # An annotation that only a type checker can read.
        return inspect.signature(function)


def _agree(first: Any, second: Any) -> bool:
    if first is inspect.Parameter.empty or second is inspect.Parameter.empty or (first == second) is True:
        return True
    if isinstance(first, str) == isinstance(second, str):
        return False
    text, value = (first, second) if isinstance(first, str) else (second, first)
    return text == inspect.formatannotation(value) or text.rpartition(".")[2] == getattr(value, "__name__", None)


def _device(device: object) -> str:
    if not isinstance(device, str):
        raise TypeError(f"a device is named by a str, not {device!r}")
    if device.lower() not in _DEVICES:
        raise ValueError(f"{device!r} is not a device. Choose one of: {', '.join(_DEVICES)}")
    return _DEVICES[device.lower()]


def _unbound(function: Any) -> Any:
    return function.__func__ if type(function) is MethodType else function


def _bound_like(model: Any, function: Any) -> Any:
    return MethodType(function, model.__self__) if type(model) is MethodType else function
