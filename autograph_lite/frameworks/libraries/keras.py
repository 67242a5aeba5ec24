"""Keras, which calls a layer's `call` itself, and builds a layer the first time that it is called."""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
from collections.abc import Callable, Iterable, Iterator
from types import FunctionType, MethodType
from typing import Any

from autograph_lite.conversion.entities import ConvertedCallable
from autograph_lite.frameworks.libraries import Convert, Library, Store

# The private attributes that are state. The user's layers must also be found inside Keras's.
_WATCHED = frozenset({"_dropout_mask", "_layers", "_losses", "_recurrent_dropout_mask", "_trainable"})
_SETTINGS = (bool, int, float, str, type(None))
_RUN_A_LAYER = ("__call__", "call", "stateless_call")
_TAGS = "keras.src.backend.common.tensor_attributes"  # The newest of the private modules that are used here.
_MASK = "_keras_mask"


def _keras() -> Any:
    return sys.modules["keras"]


def _stateless_scope() -> Any:
    return _keras().src.backend.common.stateless_scope.get_stateless_scope()


class _Value(Store):
    """A variable's value. Under `fit`, `predict` and `stateless_call` it is kept by the scope that they open."""

    def __init__(self, variable: Any) -> None:
        super().__init__(variable)
        self._scope = _stateless_scope()

    def read(self) -> dict[Any, Any]:
        value = self._scope and self._scope.get_current_value(self.subject)
        value = self.subject._value if value is None else value
        return {} if value is None else {"value": value}

    def put(self, key: Any, value: Any) -> None:
        if self._scope:
            self._scope.add_update((self.subject, value))
        else:
            self.subject._value = value

    def delete(self, key: Any) -> None:
        self.put(key, None)

    def default(self, key: Any) -> Any:
        """One that was made in a scope has only its initializer."""
        return self.subject._initializer(self.subject.shape, dtype=self.subject._dtype)


class _Losses(Store):
    """The losses that a layer has added in a scope. The layer knows its own by their identities."""

    remedy = "Add the loss on every path, with a zero where there is none."

    def __init__(self, layer: Any) -> None:
        super().__init__(layer)
        self._losses: list[Any] = _stateless_scope().losses

    def read(self) -> dict[Any, Any]:
        return dict(enumerate(loss for loss in self._losses if id(loss) in self.subject._loss_ids))

    def put(self, key: Any, value: Any) -> None:
        self._replace(self.read() | {key: value})

    def delete(self, key: Any) -> None:
        self._replace({at: loss for at, loss in self.read().items() if at < key})

    def _replace(self, own: dict[int, Any]) -> None:
        identities = self.subject._loss_ids
        self._losses[:] = [*(loss for loss in self._losses if id(loss) not in identities), *own.values()]
        identities.clear()
        identities.update(map(id, own.values()))

    def label(self, owner: str, key: Any) -> str:
        return f"{owner}.losses[{key}]"


class Keras(Library):
    module = "keras"
    packages = ("keras.",)
    draws_seeds = True
    attaches = "Keras mask"

    def __init__(self, framework: str, is_array: Callable[[Any], bool], has_variables: bool) -> None:
        """A framework that `has_variables` of its own keeps their values in its graph."""
        self._framework, self._is_array, self._has_variables = framework, is_array, has_variables

    def applies(self) -> bool:
        return _TAGS in sys.modules and _keras().backend.backend() == self._framework

    def stores(self, value: Any) -> Iterator[Store]:
        scope = _stateless_scope()
        if isinstance(value, _keras().Variable) and (scope or not self._has_variables):
            yield _Value(value)
        elif _is_layer(value) and scope and scope.collect_losses:
            yield _Losses(value)

    def watched_attributes(self, value: Any) -> Callable[[str], bool]:
        bases = tuple(filter(_is_keras_class, type(value).__mro__))
        attributes = vars(value) if type(value).__dictoffset__ else {}
        if not attributes.get("built", True):
            # A layer is built once, on whichever path. So only the attributes that already hold numbers count as state.
            numbers = {name for name, part in attributes.items() if type(part) in (int, float) or self._is_array(part)}
            return (numbers - _bookkeeping(bases)).__contains__
        if _is_keras_class(type(value)):
            settings = {name for name, part in attributes.items() if type(part) in _SETTINGS or self._is_array(part)}
            return (_WATCHED | {name for name in settings if name[0] != "_"}).__contains__
        return lambda name: name in _WATCHED or name not in _bookkeeping(bases)

    def references(self, value: Any) -> Iterable[tuple[str, object]]:
        keras = _keras()
        stateful = keras.Variable, keras.Layer, keras.Metric, keras.Optimizer, keras.random.SeedGenerator
        attributes = sorted(getattr(value, "__dict__", {}).items(), key=lambda item: item[0].startswith("_"))
        return [(name, part) for name, held in attributes for part in _members(held) if isinstance(part, stateful)]

    def attachment(self, array: Any) -> object:
        return sys.modules[_TAGS].get_tensor_attr(array, _MASK)

    def attach(self, array: Any, attachment: object) -> None:
        sys.modules[_TAGS].set_tensor_attr(array, _MASK, attachment)

    def defines(self, function: Any) -> bool:
        return _is_layer(_receiver(function))

    def converting(self, function: Any, convert: Convert) -> contextlib.AbstractContextManager[None]:
        return _converting(_receiver(function), convert)


@contextlib.contextmanager
def _converting(layer: Any, convert: Convert) -> Iterator[None]:
    """All the layers inside count, since a container such as `Sequential` calls them from unconverted code."""
    with contextlib.ExitStack() as undo:
        for part in layer._flatten_layers():
            method = type(part).call
            if "call" not in vars(part) and (new := convert(method)) is not method:
                vars(part)["call"] = MethodType(new, part)
                undo.callback(vars(part).pop, "call", None)
        yield


def converted_copy(instance: Any, convert: Convert) -> ConvertedCallable | None:
    """What `convert` gives for a layer. A copy would not do: a layer's `build` stays bound to the original."""

    def call(*arguments: Any, **keywords: Any) -> Any:
        with _converting(instance, convert):
            return instance(*arguments, **keywords)

    return ConvertedCallable(instance, staticmethod(call)) if _is_layer(instance) else None


def _is_layer(value: Any) -> bool:
    return issubclass(type(value), getattr(sys.modules.get("keras"), "Layer", ()))


def _receiver(function: Any) -> Any:
    is_method = type(function) is MethodType and getattr(function, "__name__", "") in _RUN_A_LAYER
    return function.__self__ if is_method else function


def _members(value: object) -> Iterable[object]:
    return value.values() if isinstance(value, dict) else value if isinstance(value, (list, tuple)) else [value]


def _is_keras_class(cls: type) -> bool:
    return str(cls.__module__).partition(".")[0] == "keras"


@functools.cache
def _bookkeeping(classes: tuple[type, ...]) -> frozenset[str]:
    """The private attributes that the methods of these classes name."""
    methods = [member for cls in classes for member in vars(cls).values() if type(member) is FunctionType]
    codes = [getattr(inspect.unwrap(method), "__code__", method.__code__) for method in methods]
    return frozenset({"built", *(name for code in codes for name in code.co_names if name.startswith("_"))})
