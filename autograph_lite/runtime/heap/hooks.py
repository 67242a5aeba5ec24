"""What the operators tell the heap while converted code is traced."""

from __future__ import annotations

import sys
from types import BuiltinFunctionType, FrameType, FunctionType, MethodType, ModuleType
from typing import Any

from autograph_lite.conversion.frames import refusal
from autograph_lite.conversion.marks import IMMUTABLE_TYPE
from autograph_lite.frameworks.active import active_backends, array_backend, tracing
from autograph_lite.runtime.context import Cure, advising, state
from autograph_lite.runtime.heap import barrier, lasting, untrackable
from autograph_lite.runtime.heap.barrier import ANY_KEY
from autograph_lite.runtime.heap.bulk import PLAIN_IDS
from autograph_lite.runtime.heap.classification import is_installed
from autograph_lite.runtime.heap.code_facts import facts_about
from autograph_lite.runtime.heap.holders import Globals
from autograph_lite.runtime.heap.snapshot import watching
from autograph_lite.runtime.values.aliases import is_numpy

# The functions of these modules, like a framework's, change no container or instance that they are given...
_READERS = frozenset(
    """
    _functools _operator builtins cmath collections functools itertools logging math statistics time types typing
    """.split()
)
# ...apart from these, those that run code which they are given, and those that ask whether an array is writeable.
_WRITERS = frozenset(
    """
    as_ctypes at delattr delitem eval exec iadd iconcat imul ior next require setattr setflags setitem shuffle
    update_wrapper
    """.split()
)
_READING_METHODS = frozenset("copy count get index items keys values".split())


def before_store(owner: object, key: object = ANY_KEY) -> None:
    """An item or an attribute of `owner` is about to be assigned or deleted."""
    _notice_imports()
    barrier.storing(owner, key)


def before_attribute_store(owner: object, name: str) -> None:
    if name in ("__class__", "__dict__") and any(snapshot.is_old(owner) for snapshot in watching.snapshots):
        cause = f"An object's `{name}` is replaced under a traced condition, and a graph cannot hold it"
        raise advising(Cure.UNROLL, refusal(cause, "Assign ordinary attributes, one by one."))
    lasting.note_store(owner, name)
    before_store(owner, name)
    if type(type(owner).__setattr__) is FunctionType:
        before_unconverted_code()


def before_operator(*operands: object, in_place: bool = False) -> None:
    """Only an in-place operator changes a builtin, but a special method may do anything."""
    for operand in operands:
        if not (type(operand).__flags__ & IMMUTABLE_TYPE or _is_numerical(type(operand).__module__)):
            before_unconverted_code()
    if in_place and id(type(operands[0])) not in PLAIN_IDS:
        before_store(operands[0])


def before_attribute(owner: object) -> None:
    if watching.snapshots and type(owner) is ModuleType:
        _notice_imports()
        for snapshot in watching.snapshots:
            snapshot.add_module(owner)


def before_call(function: Any) -> None:
    """A function that is not converted is about to be called."""
    _notice_imports()
    owner = function.__self__ if type(function) is BuiltinFunctionType or type(function) is MethodType else None
    if type(function) is BuiltinFunctionType and owner is not None and type(owner) is not ModuleType:
        if function.__name__ in _WRITERS:
            before_unconverted_code()
        elif function.__name__ not in _READING_METHODS and id(type(owner)) not in PLAIN_IDS:
            barrier.calling_method(function)
    elif not (array_backend(owner) or is_numpy(owner) or _only_reads(function)):
        if untrackable.is_random_generator(owner):
            barrier.storing(owner)
        before_unconverted_code()


def may_do_anything(function: Any) -> bool:
    """Whether this function, which is not converted, is more than a builtin or an operation on arrays."""
    owner = function.__self__ if type(function) is BuiltinFunctionType or type(function) is MethodType else None
    is_builtin_method = type(function) is BuiltinFunctionType and owner is not None and type(owner) is not ModuleType
    is_exception = issubclass(type(function), type) and issubclass(function, BaseException)
    return not (is_builtin_method or is_exception or array_backend(owner) or is_numpy(owner) or _only_reads(function))


def before_unconverted_code() -> None:
    """Code is about to run that reports no stores, and that may write past an array's read-only flag."""
    barrier.suspend()
    for snapshot in watching.snapshots:
        snapshot.buffers.checksum()


def _only_reads(function: Any) -> bool:
    kind = type(function)
    if kind is MethodType:
        owner, module = function.__self__, type(function.__self__).__module__
        holds_state = any(backend.holds_state(owner) for backend in active_backends())
        return module == "logging" or (_is_numerical(module) and not holds_state)
    if issubclass(kind, type):
        return _is_reader(function.__module__) or is_record_class(function)
    if kind is FunctionType:
        if function.__module__ == "collections" and "." in function.__qualname__:  # A method, as of a `UserDict`.
            return False
        return _is_reader(function.__globals__.get("__name__")) and _is_reader(function.__module__, function.__name__)
    if kind is BuiltinFunctionType:
        return _is_reader(function.__module__, function.__name__)
    # A framework's wrapper, such as `jit`, takes the module of the function that it wraps.
    return _is_numerical(kind.__module__) and _is_numerical(getattr(function, "__module__", kind.__module__))


def is_record_class(cls: Any) -> bool:
    """Whether making an instance runs no code but what `dataclass` or `namedtuple` has generated."""
    if type(cls) is not type or cls.__flags__ & IMMUTABLE_TYPE or hasattr(cls, "__post_init__"):
        return False
    methods = [getattr(cls, name) for name in ("__new__", "__init__", "__setattr__")]
    return all(method.__code__.co_filename == "<string>" for method in methods if type(method) is FunctionType)


def _is_reader(module: object, name: str = "") -> bool:
    return name not in _WRITERS and (module in _READERS or _is_numerical(module) or _is_ours(module))


def _is_ours(module: object) -> bool:
    return str(module).startswith("autograph_lite")


def _is_numerical(module: object) -> bool:
    package = "" if str(module).startswith("numpy.random") else str(module).partition(".")[0]
    return package in ("numpy", "jaxlib") or any(package == backend.framework for backend in active_backends())


def _notice_imports() -> None:
    for snapshot in watching.snapshots:
        if snapshot.missing_modules:
            snapshot.add_new_imports()


def on_entry() -> None:
    """A converted function, the caller of this one's caller, has started. A library may have kept it out of sight."""
    frame: FrameType = sys._getframe(2)
    _notice_imports()
    for snapshot in watching.snapshots:
        snapshot.add_globals_of(frame)
    if tracing() and is_installed((namespace := frame.f_globals).get("__name__")):
        holder = state.entered.get(id(namespace)) or state.entered.setdefault(id(namespace), Globals(namespace))
        holder.names.update(dict.fromkeys(facts_about(frame.f_code).names))
        for checkpoint in (each for scope in state.scopes for each in scope.checkpoints):
            checkpoint.snapshot.add_globals_of(frame)


def on_exit(has_failed: bool) -> None:
    if len(state.contexts) == 1:
        barrier.finish(has_failed)


def frozen_array_refusal(error: BaseException) -> tuple[str, str] | None:
    """The cause and the remedy, if `error` comes of a write into a large NumPy array that a region has frozen."""
    if type(error) is ValueError and "read-only" in str(error):
        for snapshot in watching.snapshots:
            if snapshot.buffers.was_frozen:
                return snapshot.refusal_of_frozen()
    return None
