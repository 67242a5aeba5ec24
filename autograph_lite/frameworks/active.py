"""The registry of backends, and those among them whose framework the user has imported."""

from __future__ import annotations

import importlib
import sys
import threading
from typing import Any, NamedTuple

from autograph_lite.conversion import cache
from autograph_lite.frameworks import unsupported
from autograph_lite.frameworks.backend import Backend
from autograph_lite.registry import Registry, is_redefinition

PLAIN_TYPES = frozenset({bool, int, float, complex, str, bytes, type(None)})


class _BuiltIn(NamedTuple):
    """A backend whose module imports its framework, and so is not imported until the user has done so."""

    framework: str
    kind: str

    def load(self) -> type[Backend]:
        module = importlib.import_module(self.framework)
        try:
            kind: type[Backend] = getattr(importlib.import_module(f"{__package__}.{self.framework}.backend"), self.kind)
        except Exception as error:  # Another version may lack a name, or a parameter.
            return unsupported.backend_for(module, error)
        return kind


_BUILT_IN = {
    "jax": _BuiltIn("jax", "JaxBackend"),
    "torch": _BuiltIn("torch", "TorchBackend"),
    "tensorflow": _BuiltIn("tensorflow", "TensorFlowBackend"),
}

_BUILT_IN_FRAMEWORKS = tuple(backend.framework for backend in _BUILT_IN.values())


class BackendRegistry(Registry[Any]):
    """Subclasses of `Backend` by name. The first that recognises a value stages it."""

    _entry_point_group = "autograph_lite.backends"

    def register(self, candidate: Any, name: str | None = None) -> Any:
        """Add a subclass of `Backend`, under its ``name`` unless another is given."""
        if not (isinstance(candidate, type) and issubclass(candidate, Backend)):
            raise TypeError(f"a backend is a subclass of Backend, not {candidate!r}")
        if not isinstance(getattr(candidate, "framework", None), str):
            raise TypeError(f"{candidate!r} needs a `framework`: the name of the module that makes it active")
        if candidate.framework == "__main__":  # The runtime would overlook changes to the program's own objects.
            raise TypeError(f"the `framework` of {candidate!r} cannot be the program. 'sys' keeps it always active")
        if candidate.is_traced is Backend.is_traced:
            raise TypeError(f"{candidate!r} needs `is_traced`, which is asked about the values of every program")
        self._add_built_ins()
        super().register(candidate, name or getattr(candidate, "name", None))
        _active.expire()
        return candidate

    def lookup(self, name: str | bytes) -> type[Backend]:
        """The class registered as `name`. For a built-in one, this imports its framework."""
        found = super().lookup(name)
        return found.load() if isinstance(found, _BuiltIn) else found

    def unregister(self, name: str | bytes) -> None:
        super().unregister(name)
        _active.expire()

    def _replaces(self, new: Any, old: Any) -> bool:
        return is_redefinition(new, old)

    def _add_built_ins(self) -> None:
        with self._lock:
            for name in list(_BUILT_IN):
                super().register(_BUILT_IN.pop(name), name)

    def _load(self) -> None:
        self._add_built_ins()
        super()._load()

    def _frameworks(self) -> dict[str, str]:
        """The framework of each backend, found without importing any."""
        self._load()
        return {name: entry.candidate.framework for name, entry in self._entries.copy().items()}


class _Active:
    def __init__(self) -> None:
        self.backends: tuple[Backend, ...] = ()
        self._instances: dict[Any, Backend] = {}
        self._refreshing: set[int] = set()
        self.expire()

    def expire(self) -> None:
        # The modules whose import calls for another look. `sys` is always there, so it forces one.
        self.awaited: tuple[str, ...] = ("sys",)

    def refresh(self) -> None:
        if threading.get_ident() in self._refreshing:
            return  # A plug-in is running converted code as it loads.
        self._refreshing.add(threading.get_ident())
        try:
            frameworks = backends._frameworks()
            ready = {name: backends.lookup(name) for name, module in frameworks.items() if is_imported(module)}
            self._instances = {kind: self._instances.get(kind) or _start(kind, name) for name, kind in ready.items()}
            self.backends = tuple(self._instances.values())
            cache.clear_derived()  # A new backend may have a say in a call.
            self.awaited = tuple(module for name, module in frameworks.items() if name not in ready)
        finally:
            self._refreshing.discard(threading.get_ident())


def _start(kind: type[Backend], name: str) -> Backend:
    backend = kind()
    backend.name = name
    return backend


def is_imported(name: str) -> bool:
    module = sys.modules.get(name)
    return module is not None and not getattr(getattr(module, "__spec__", None), "_initializing", False)


backends = BackendRegistry("backend")
_active = _Active()
_modules = sys.modules


def has_built_in_framework() -> bool:
    """Unlike `active_backends` this imports nothing, so it is safe while a converted module is half imported."""
    return any(map(is_imported, _BUILT_IN_FRAMEWORKS))


def active_backends() -> tuple[Backend, ...]:
    for name in _active.awaited:
        if name in _modules:
            _active.refresh()
            break
    return _active.backends


def tracing() -> bool:
    """Whether any framework may be tracing in this thread."""
    for backend in active_backends():  # noqa: SIM110 - a generator would double the cost of entering a function.
        if backend.tracing():
            return True
    return False


def array_backend(value: Any) -> Backend | None:
    """The backend whose array `value` is."""
    if type(value).__class__ is not type or type(value) not in PLAIN_TYPES:
        for backend in active_backends():
            if backend.is_array(value):
                return backend
    return None


def tracer_backend(value: Any) -> Backend | None:
    """The backend that is tracing `value`."""
    if type(value).__class__ is not type or type(value) not in PLAIN_TYPES:
        for backend in active_backends():
            if backend.is_traced(value):
                return backend
    return None


def symbolic_backend(value: Any) -> Backend | None:
    """The backend whose symbolic size `value` is."""
    if type(value).__class__ is not type or type(value) not in PLAIN_TYPES:
        for backend in active_backends():
            if backend.is_symbolic(value):
                return backend
    return None


def tracing_backend() -> Backend:
    """One that is tracing, where no value says which. One that cannot tell whether it is comes last."""
    tracers = [backend for backend in active_backends() if backend.tracing()] or list(active_backends())
    return min(tracers, key=lambda backend: type(backend).tracing is Backend.tracing)
