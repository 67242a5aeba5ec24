"""The stand-in for an array of a traced size."""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Callable
from typing import Any

from autograph_lite.frameworks.backend import Node
from autograph_lite.runtime.context import state
from autograph_lite.runtime.operators import capacities, ufunc_errors
from autograph_lite.runtime.operators.arithmetic import binary
from autograph_lite.runtime.operators.branches import if_exp, python_bool, truth
from autograph_lite.runtime.operators.comparisons import COMPARISONS, compare
from autograph_lite.runtime.operators.indexing.stand_in_indices import by_stand_in
from autograph_lite.runtime.operators.iterators import TracedIterator
from autograph_lite.runtime.operators.operations import FUNCTIONS, UNARY
from autograph_lite.runtime.operators.special_methods import converted
from autograph_lite.runtime.sized import functions, indexing, joining, padded
from autograph_lite.runtime.sized.padded import Padded
from autograph_lite.runtime.staging.deferred_text import Shown
from autograph_lite.runtime.values import promotion
from autograph_lite.runtime.values.trees import Tree, is_numeric

_MOST_SIZES = 9  # Any other function is called once for each size that a small array may have.


class SizedArray(Padded):
    def staged_node(self) -> Node:
        return joining.node_of(self)

    def staged_parts(self, other: Tree) -> list[Tree]:
        return joining.parts_as(self, other)

    def staged_family(self) -> Any:
        return "array", len(self.staged_data.shape), False

    def staged_type(self) -> type:
        return promotion.numpy().ndarray if state.numpy else self.staged_data.__class__  # type: ignore[no-any-return]

    def staged_cases(self) -> int | None:
        if len(self.staged_axes) > 1:
            return None
        ((axis, each),) = self.staged_axes.items()
        size = self.staged_data.shape[axis]
        low, high = (0, size) if each.mask is not None else capacities.span(each.count)
        return count if 0 < (count := min(high, size) - low + 1) <= _MOST_SIZES else None

    def staged_split(self, use: Callable[[Any], Any]) -> Any:
        if (cases := self.staged_cases()) is None:
            return super().staged_split(use)
        backend, (axis,), axes = self.staged_backend, self.staged_axes, dict(self.staged_axes)
        data = padded.compacted(backend, self.staged_data, axes, axis)
        count = axes[axis].count
        low = capacities.span(count).low

        def of_size(size: int) -> Any:
            return use(
                padded.sharing(backend.apply("copy", padded.resized(backend, data, axis, size)), self.staged_data)
            )

        def from_(size: int) -> Any:
            if size == low + cases - 1:
                return of_size(size)
            return if_exp(compare(count, "==", size), lambda: of_size(size), lambda: from_(size + 1))

        return from_(low)

    def staged_shown(self) -> Shown:
        backend, axes = self.staged_backend, self.staged_axes
        masks = {axis: each.in_use(backend, self.staged_data.shape[axis]) for axis, each in axes.items()}

        def make(data: Any, masks: dict[int, Any]) -> Any:
            return functools.reduce(lambda array, axis: array[padded.along(axis, masks[axis])], masks, data)

        return Shown(make, (self.staged_data, masks))

    @property
    def shape(self) -> tuple[Any, ...]:
        axes, sizes = self.staged_axes, enumerate(self.staged_data.shape)
        return tuple(axes[axis].length(self.staged_backend) if axis in axes else size for axis, size in sizes)

    @property
    def size(self) -> Any:
        return functools.reduce(lambda a, b: binary(a, "*", b), self.shape)

    @property
    def ndim(self) -> int:
        return len(self.staged_data.shape)

    @property
    def dtype(self) -> Any:
        return self.staged_data.dtype

    @property
    def T(self) -> Any:
        return functions.transposed(self.staged_backend, "transpose", None, self)

    def staged_len(self) -> Any:
        return self.shape[0]

    def staged_truth(self) -> Any:
        raise self.staged_refusal("has no one truth value")

    def staged_iter(self) -> TracedIterator:
        return _Rows(self)

    def staged_unary(self, symbol: str) -> Any:
        return functions.elementwise(self.staged_backend, UNARY[symbol], [self], {}, symbol != "abs")

    def staged_binary(self, left: Any, symbol: str, right: Any, in_place: bool) -> Any:
        if not all(map(_is_operand, (left, right))):
            return NotImplemented
        if symbol == "@":
            return functions.product(self.staged_backend, "matmul", operator.matmul, left, right)
        may_fail = state.numpy and ufunc_errors.may_fail(promotion.UFUNCS[symbol], right)
        compute = functools.partial(_arithmetic, symbol)
        return functions.elementwise(self.staged_backend, compute, [left, right], {}, symbol in "+-", may_fail)

    def staged_compare(self, left: Any, symbol: str, right: Any) -> Any:
        if symbol == "is" or not all(map(_is_operand, (left, right))):
            return symbol == "!=" if symbol in ("==", "!=") and (left is None or right is None) else NotImplemented
        if symbol == "in":
            return python_bool(truth(compare(left, "==", right).any())) if right is self else NotImplemented
        return functions.elementwise(self.staged_backend, COMPARISONS[symbol], [left, right], {}, True)

    def staged_call(self, function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        backend, receiver = self.staged_backend, getattr(function, "__self__", None)
        if function is abs:
            return self.staged_unary("abs")
        if function is hasattr or function is getattr:
            return function(*arguments, **keywords)
        if function is reversed:
            return _Rows(self[::-1])
        if backend.is_array(receiver):
            name = backend.method_name(function)
            return _by_rule(self, name, _method(name), (receiver, *arguments), keywords)
        modules = {str(getattr(each, "__module__", "")).partition(".")[0] for each in (function, type(function))}
        if backend.framework not in modules:
            return NotImplemented
        return _by_rule(self, str(getattr(function, "__name__", "")), function, arguments, keywords)

    def __getattr__(self, name: str) -> Any:
        if name.startswith(("_", "staged_")) or type(self.staged_data) is joining.Shape:
            raise AttributeError(name)
        if not callable(getattr(self.staged_data, name)):
            return self.staged_split(operator.attrgetter(name))

        def call(*arguments: Any, **keywords: Any) -> Any:
            result = _by_rule(self, name, _method(name), (self, *arguments), keywords)
            if result is NotImplemented and not self.staged_cases():
                raise self.staged_refusal(f"is asked for {name}(), which would compute on its padding")
            if result is NotImplemented:
                return self.staged_split(lambda array: converted(getattr(array, name))(*arguments, **keywords))
            return result

        call.takes_stand_ins = True  # type: ignore[attr-defined]
        return call

    def __getitem__(self, index: object) -> Any:
        result = by_stand_in(operator.getitem, self, index)
        return indexing.read(self.staged_backend, self, index) if result is NotImplemented else result

    def __setitem__(self, index: object, value: object) -> None:
        if by_stand_in(operator.setitem, self, index, value, stores=True) is NotImplemented:
            indexing.write(self.staged_backend, self, index, value)


def _is_operand(value: object) -> bool:
    return isinstance(value, Padded) or is_numeric(value)


def _arithmetic(symbol: str, left: object, right: object) -> Any:
    return binary(left, symbol, right) if symbol in FUNCTIONS else NotImplemented


def _method(name: str) -> Callable[..., Any]:
    return lambda array, *arguments, **keywords: getattr(array, name)(*arguments, **keywords)


def _by_rule(array: Padded, name: str, function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    if (rule := functions.RULES.get(name)) is None:
        return NotImplemented
    try:
        inspect.signature(rule).bind(None, name, function, *arguments, **keywords)
    except TypeError:  # It has arguments that the rule does not know.
        return NotImplemented
    return rule(array.staged_backend, name, function, *arguments, **keywords)


class _Rows(TracedIterator):
    def __init__(self, array: SizedArray) -> None:
        backend, axes = array.staged_backend, dict(array.staged_axes)
        if 0 in axes and axes[0].mask is not None:  # Finding the place of each row would read the whole mask.
            data = padded.sharing(padded.compacted(backend, array.staged_data, axes, 0), array.staged_data)
            array = padded.made(backend, data, axes)
        self.backend, self._array, self._length, self._taken = backend, array, array.staged_len(), 0

    def remaining(self) -> Any:
        return self._length if type(self._taken) is int and not self._taken else binary(self._length, "-", self._taken)

    def advance(self) -> Any:
        return truth(compare(self._taken, "<", self._length))

    def at(self, index: Any) -> Any:
        axes, position = self._array.staged_axes, index + self._taken
        others = padded.made(self.backend, self._array.staged_data, {a: each for a, each in axes.items() if a})
        return converted(operator.getitem)(others, position + axes[0].start if 0 in axes else position)

    def item(self) -> Any:
        item, self._taken = self.at(0), binary(self._taken, "+", 1)
        return item
