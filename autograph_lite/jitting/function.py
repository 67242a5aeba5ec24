"""The callable that `jit` returns."""

from __future__ import annotations

import functools
import importlib
import inspect
from collections.abc import Callable, Hashable
from types import MethodType
from typing import Any

from autograph_lite.errors import AutoGraphError, Location
from autograph_lite.frameworks.active import tracing
from autograph_lite.options import Options

_GROWTH, _MOST_CAPACITY = 8, 1 << 22


class Jitted:
    def __init__(self, function: Any, options: Options, convert: Callable[[Any, Options], Any]) -> None:
        # An object's state may change between calls, so it is an argument like any other.
        is_bound = type(function) is MethodType and not isinstance(function.__self__, type)
        self._owner: tuple[Any, ...] = (function.__self__,) if is_bound else ()
        self._function = function.__func__ if is_bound else function
        self._options, self._convert = options, functools.cache(functools.partial(convert, self._function))
        self._programs: dict[Hashable, Any] = {}
        self._convert(options)  # A function that cannot be converted is refused here.
        functools.update_wrapper(self, function, updated=())

    def __get__(self, instance: object, owner: object = None) -> Any:
        return self if instance is None or self._owner else MethodType(self, instance)

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        jax, flatten, errstate = _loaded()
        if tracing():
            return self._convert(self._options)(*self._owner, *arguments, **keywords)
        values = (*self._owner, *arguments, *keywords.values())
        flat = flatten(values)
        key = flat.key, *keywords, *errstate().values()
        program = self._programs.get(key)
        if program and program.strides and program.strides != flat.strides():
            program = self._programs.get(key := (key, flat.strides()))
        with jax.enable_x64(True):
            program = program or self._compile(key, values, tuple(keywords), self._options)
            while True:
                try:
                    return program.run(flat)
                except RuntimeError as error:
                    room = program.options.capacity
                    if not hasattr(error, "needs_room") or program.has_effects or room >= _MOST_CAPACITY:
                        raise
                program = self._compile(key, values, tuple(keywords), self._options._replace(capacity=room * _GROWTH))

    def _compile(self, key: Hashable, values: tuple[Any, ...], names: tuple[str, ...], options: Options) -> Any:
        from autograph_lite.jitting.program import Program

        function = self._convert(options)

        def call(*values: Any) -> Any:
            middle = len(values) - len(names)
            return function(*values[:middle], **dict(zip(names, values[middle:], strict=True)))

        code = getattr(inspect.unwrap(self._function), "__code__", call.__code__)
        self._programs[key] = Program(call, values, Location(code.co_filename, code.co_firstlineno), options)
        return self._programs[key]


@functools.cache
def _loaded() -> tuple[Any, Any, Any]:
    try:
        jax = importlib.import_module("jax")
    except ImportError as error:
        raise AutoGraphError("autograph_lite.jit needs JAX. Install it: pip install 'autograph-lite[jax]'") from error
    flatten = importlib.import_module("autograph_lite.jitting.arguments").Arguments
    return jax, flatten, importlib.import_module("numpy").geterr
