"""What a closure needs in order to treat a variable as the function itself would."""

from __future__ import annotations

from typing import Any

from autograph_lite.runtime.operators.branches import Thunk, backend_of, not_
from autograph_lite.runtime.staging import checks


def _unbound_local(name: str) -> UnboundLocalError:
    return UnboundLocalError(f"cannot access local variable '{name}' where it is not associated with a value")


def local(read: Any, is_bound: Any) -> Any:
    """The variable that the lambda `read` returns. It is the function's own, and may be unbound."""
    (name,) = read.__code__.co_freevars
    try:
        value = read()
    except NameError:
        pass
    else:
        if type(is_bound) is not bool:
            checks.fail_if(backend_of(is_bound), not_(is_bound), _unbound_local(name))
        return value
    raise _unbound_local(name)  # Out here, so that the NameError is not its context.


def free(read: Any, is_bound: Any) -> Any:
    """The same for a variable of a function around this one."""
    if type(is_bound) is not bool:
        error = NameError(f"cannot access free variable '{read.__code__.co_freevars[0]}': it has no value")
        checks.fail_if(backend_of(is_bound), not_(is_bound), error)
    return read()


def assign(read: Any, value: Any) -> Any:
    """``(name := value)`` from inside a lambda, where `read` is ``lambda: name``."""
    if read.__closure__:
        read.__closure__[0].cell_contents = value
    else:
        read.__globals__[read.__code__.co_names[0]] = value
    return value


def super_of(function: Any, owner: Thunk, first: Thunk) -> Any:
    """``super()``, for code that has moved out of the method's own frame."""
    if function is not super:
        return function()
    try:
        return super(owner(), first())
    except NameError as error:
        problem = "empty __class__ cell" if "__class__" in str(error) else "arg[0] deleted"
    raise RuntimeError(f"super(): {problem}")
