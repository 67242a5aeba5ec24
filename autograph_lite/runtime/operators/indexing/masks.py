"""``x[mask]`` with a traced mask. Its size is unknown, but it can be updated and written back: ``x[x < 0] += 1``."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from autograph_lite.frameworks.backend import Backend
from autograph_lite.runtime.heap.reachability import Reachable
from autograph_lite.runtime.staging import checks
from autograph_lite.runtime.values.unusable import Unusable


class Masked(Unusable, Reachable):
    """The elements of `values` where `mask` is true. `values` has all of them, selected or not."""

    __jax_array__ = None  # JAX looks for this before it lets `array / masked` fall back on the reflected method.

    def __init__(self, backend: Backend, values: Any, mask: Any, selector: Any) -> None:
        super().__init__(
            "The elements under a traced mask have no fixed size, so they can only be updated and written back",
            "Use the framework's where(mask, x, 0) in place of x[mask].",
        )
        self.backend, self.values, self.mask, self.selector = backend, values, mask, selector

    def operand(self, other: object) -> Any:
        """`other`, as it lines up with all the values."""
        if type(other) is Masked:
            if other.values.shape != self.values.shape:
                self._refuse()
            if other.selector is not self.selector:  # As in `x[x < 0] = -x[x < 0]`.
                differ = self.backend.apply("any", other.selector != self.selector)
                checks.fail_if(self.backend, differ, ValueError("The two masks must select the same elements"))
            return other.values
        # The mask's axes become one axis of unknown size, so only the axes after them can line up.
        other = self.backend.apply("asarray", other) if isinstance(other, (list, tuple)) else other
        if len(self.backend.type_of(other).shape) > self.mask.ndim - self.selector.ndim:
            self._refuse()
        return other

    def gated(self, operand: object) -> Any:
        """`operand`, with a one for each element that is not selected, through which no gradient passes.

        The update may have no finite slope at such an element, as ``(x[x > 1] - 1) ** -1`` has none at 1.
        """
        backend = self.backend
        if not backend.is_traced(operand) or backend.type_of(operand).kind not in ("float", "complex"):
            return operand
        return backend.apply("where", self.mask, operand, backend.apply("ones_like", operand))

    def _with(self, values: object) -> Masked:
        return Masked(self.backend, values, self.mask, self.selector)

    def __neg__(self) -> Masked:
        return self._with(-self.values)

    def __abs__(self) -> Masked:
        return self._with(abs(self.values))


def _arithmetic(function: Callable[[Any, Any], Any], reflected: bool) -> Callable[[Masked, Any], Masked]:
    def method(self: Masked, other: object) -> Masked:
        operands = [self.values, self.operand(other)]
        if function not in (operator.add, operator.sub):
            operands = list(map(self.gated, operands))
        return self._with(function(*reversed(operands)) if reflected else function(*operands))

    return method


for _name in "add sub mul truediv floordiv mod pow and or xor lshift rshift".split():
    setattr(Masked, f"__{_name}__", _arithmetic(getattr(operator, f"__{_name}__"), False))
    setattr(Masked, f"__r{_name}__", _arithmetic(getattr(operator, f"__{_name}__"), True))


def find_mask(backend: Backend, parts: tuple[Any, ...]) -> int | None:
    """The position of the traced mask among the parts of an index."""
    for position, part in enumerate(parts):
        if backend.is_traced(part) and backend.type_of(part).kind == "bool" and backend.type_of(part).shape:
            return position
        if isinstance(part, list) and any(map(backend.is_traced, part)):
            if all(type(item) is not list and backend.type_of(item).kind == "bool" for item in part):
                return position
    return None


def read(backend: Backend, array: object, parts: tuple[Any, ...], position: int) -> Masked:
    parts = _with_array_at(backend, parts, position)
    whole, mask, _ = _spread(backend, array, parts, position)
    return Masked(backend, whole, mask, parts[position])


def written(backend: Backend, array: object, parts: tuple[Any, ...], position: int, value: object) -> Any:
    parts = _with_array_at(backend, parts, position)
    whole, mask, index = _spread(backend, array, parts, position)
    value = Masked(backend, whole, mask, parts[position]).operand(value)
    return backend.set_item(array, index, backend.apply("where", mask, value, whole))


def _with_array_at(backend: Backend, parts: tuple[Any, ...], position: int) -> tuple[Any, ...]:
    if not isinstance(parts[position], list):
        return parts
    return (*parts[:position], backend.apply("asarray", parts[position]), *parts[position + 1 :])


def _spread(backend: Backend, array: Any, parts: tuple[Any, ...], position: int) -> tuple[Any, Any, tuple[Any, ...]]:
    """All that the mask could select, the mask shaped to line up with that, and the index of it."""
    mask, others = parts[position], parts[:position] + parts[position + 1 :]
    if any(getattr(part, "shape", ()) or isinstance(part, list) or part is Ellipsis for part in others):
        Masked(backend, array, mask, mask)._refuse()
    index = (*parts[:position], *[slice(None)] * mask.ndim, *parts[position + 1 :])
    whole = backend.get_item(array, index)
    before = sum(part is None or isinstance(part, slice) for part in parts[:position])
    if tuple(whole.shape[before : before + mask.ndim]) != tuple(mask.shape):
        raise IndexError(f"boolean index of shape {tuple(mask.shape)} did not match the array's {tuple(array.shape)}")
    return whole, backend.apply("reshape", mask, (*mask.shape, *[1] * (whole.ndim - before - mask.ndim))), index
