"""Recording a fragment. A write in place makes a new value of the tensor, and a view is read through to the latest."""

from __future__ import annotations

import functools
import operator
from collections.abc import Hashable, Iterable
from typing import Any

import torch

from autograph_lite.frameworks.backend import ArrayType
from autograph_lite.frameworks.replay.recording import DEAR, Declined, Recording, Value
from autograph_lite.frameworks.target import Bounds
from autograph_lite.frameworks.torch import gradients, nodes, private, session, types
from autograph_lite.frameworks.torch.fragments import Fragment
from autograph_lite.frameworks.torch.nodes import Node, aten
from autograph_lite.frameworks.torch.target import arrays


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_STEPS = {
    **{"add": "add", "sub": "subtract", "mul": "multiply", "maximum": "maximum", "minimum": "minimum"},
    **{"gt": "greater", "ge": "greater_equal", "lt": "less", "le": "less_equal"},
    **{name: name for name in ("greater", "greater_equal", "less", "less_equal", "multiply")},
}
_OF_FLAGS = {
    **dict.fromkeys(("__and__", "bitwise_and", "logical_and"), "logical_and"),
    **dict.fromkeys(("__or__", "bitwise_or", "logical_or"), "logical_or"),
    **dict.fromkeys(("bitwise_not", "logical_not"), "logical_not"),
}
# Besides those that PyTorch tags as pointwise.
_ELEMENTWISE = _names(
    """
    __and__ __lshift__ __or__ __rshift__ __xor__ absolute arccos arcsin arctan arctan2 clip elu floor_divide gelu
    greater greater_equal hardtanh isfinite leaky_relu less less_equal log_sigmoid multiply not_equal relu6 rsub silu
    softplus square true_divide
    """
)
_LINEAR = _names("add ceil clamp clamp_max clamp_min clip floor maximum minimum neg relu round rsub sign sub trunc")
_CHEAP = _LINEAR | _names("abs div mul multiply reciprocal square")
_DIVISIONS = _names("div floor_divide fmod remainder")
_SCALINGS = _names("div floor_divide mul multiply true_divide")
_COPIES = _names("_to_copy alias clone contiguous lift_fresh_copy positive to type_as")
_RESHAPES = _names("_unsafe_view flatten ravel reshape reshape_as squeeze unflatten unsqueeze view view_as")
_FILLS = {
    **dict.fromkeys(_names("empty empty_like new_empty new_zeros zero zeros zeros_like"), 0),
    **dict.fromkeys(_names("new_ones ones ones_like"), 1),
}
# The overload that takes axes. Without any, the operator goes over all the elements.
_ALONG = {
    **{"sum": aten.sum.dim_IntList, "mean": aten.mean.dim, "prod": aten.prod.dim_int},
    **{"any": aten.any.dim, "all": aten.all.dim, "max": aten.amax.default, "min": aten.amin.default},
    **{name: getattr(aten, name).default for name in "amax amin argmax argmin cumsum flip roll".split()},
    **{name: getattr(aten, name).default for name in "linalg_vector_norm logsumexp".split()},
    **{"softmax": aten.softmax.int, "log_softmax": aten.log_softmax.int},
}
_LINEAR_ALONG = _names("cumsum flip mean roll sum")
_SIZE_ARITHMETIC = (operator.add, operator.ge, operator.lt, operator.mod)  # It comes with a write through ``x[i]``.


class TorchRecording(Recording):
    def __init__(self, counter: Bounds | None = None) -> None:
        """`counter` is given for an iteration."""
        super().__init__(arrays.TorchArrays(gates_keep_values=bool(counter)), counter or (0, 0))
        self._outside: dict[Node, Value] = {}

    def has_gradient(self, value: Value) -> bool:
        is_constant = value.handle is not None and not nodes.may_have_gradient(value.handle)
        return torch.is_grad_enabled() and not is_constant and super().has_gradient(value)

    def outside(self, node: Node) -> Value:
        if node not in self._outside:
            self._outside[node] = Value(type_at(node), handle=node)
        return self._outside[node]

    def literal(self, number: Any) -> Value:
        """It stays a Python number, since an overload may take nothing else."""
        return self.plain(lambda: number, types.type_of(number), ("literal", repr(number)), number)


def type_at(node: Node) -> ArrayType:
    example = node.meta.get("val")
    if (
        not isinstance(example, (torch.Tensor, *nodes.SYMBOLS))
        or getattr(example, "layout", torch.strided) != torch.strided
    ):
        raise Declined(f"`{_name(node) or node.name}`")
    return types.type_of(example)._replace(weak=False)


def _name(node: Node) -> str:
    return str(node.target.overloadpacket.__name__) if getattr(node.target, "namespace", None) == "aten" else ""


class Reader:
    """Of one graph. `contents` has the latest value of each node that is no view."""

    def __init__(self, recording: TorchRecording, contents: dict[Node, Value], changing: Iterable[str] = ()) -> None:
        self._recording, self._contents = recording, contents
        self._outer: dict[Node, Node] = {}
        self._changing = set(changing)  # The memory of the outer tensors that are written.
        self._views: dict[Node, tuple[Value, Value]] = {}  # Each with the value of its base when it was last read.
        self._parts: dict[Node, list[Value]] = {}

    def fragment(self, fragment: Fragment) -> list[Value]:
        self._outer, self._changing = fragment.free, {*self._changing, *fragment.written}
        self._read_all(fragment.nodes)
        return list(map(self.value, fragment.outputs))

    def value(self, node: Node) -> Value:
        node = self._outer.get(node, node)
        if node in self._contents:
            return self._contents[node]
        if self._is_fixed(node) or (base := nodes.base_of(node)) is None:
            return self._recording.outside(node)
        if nodes.written(node):
            return self.value(base)
        base = base.args[0] if node.target is operator.getitem else base
        if node not in self._views or self._views[node][0] is not self.value(base):
            self._views[node] = self.value(base), self._computed(node)
        return self._views[node][1]

    def _is_fixed(self, node: Node) -> bool:
        return node.graph is session.current().graph and nodes.memory_of(node) not in self._changing

    def _read_all(self, made: Iterable[Node]) -> None:
        for node in made:
            if node.target is torch.ops.higher_order.cond:
                self._parts[node] = self._conditional(node)
            elif node.target is torch.ops.higher_order.while_loop:
                raise Declined("a loop")
            elif node.target is aten._assert_scalar.default and node.args[1] == "index out of range":
                continue  # The index is checked where it is used.
            elif nodes.is_observable(node) or nodes.is_random(node):
                raise Declined("an effect")
            elif nodes.written(node):
                self._write(node)
            elif node.op != "call_function" or node.target in (*_SIZE_ARITHMETIC, aten._assert_tensor_metadata.default):
                continue
            elif nodes.base_of(node) is None:
                self._contents[node] = self._computed(node)
            elif node.target is not aten.unbind.int:
                self.value(node)

    def _conditional(self, node: Node) -> list[Value]:
        flag, operands = self._operand(node.args[0]), list(map(self._operand, node.args[3]))

        def arm(name: str) -> list[Value]:
            graph = getattr(session.current().tracer.root, name).graph
            reader = Reader(self._recording, dict(zip(graph.find_nodes(op="placeholder"), operands, strict=True)))
            reader._read_all(graph.nodes)
            return list(map(reader.value, graph.output_node().args[0]))

        arms: Any = [functools.partial(arm, self._outer.get(part, part).target) for part in node.args[1:3]]
        return [self._recording.chosen(flag, *pair) for pair in self._recording.either(flag, *arms)]

    def _operand(self, argument: Any, of: ArrayType | None = None) -> Value:
        """A tensor, a symbolic number or, given its type, a Python number."""
        if not isinstance(argument, torch.fx.Node):
            return self._recording.constant(argument, (of or types.type_of(argument))._replace(shape=(), weak=False))
        if argument.target in _SIZE_ARITHMETIC and argument.graph is not session.current().graph:
            raise Declined("arithmetic on a size")
        value = self.value(argument)
        return self._recording.cast(value, of) if of else value

    def _position(self, select: Node) -> Value:
        index = select.args[2].args[0] if nodes.HAS_NEW_OFFSET in select.meta else select.args[2]
        return self._operand(index, types.type_of(0)._replace(weak=False))

    # Writes

    def _write(self, node: Node) -> None:
        name, target = _name(node), node.args[0]
        pure = f"__{name[3:]}" if name.startswith("__i") else name.removesuffix("_")
        if nodes.written(node) != [target] or pure == name or not hasattr(aten, pure):
            raise Declined(f"`{name or node.target}`")
        overload = getattr(getattr(aten, pure), private.schema_of(node).overload_name or "default", None)
        self._assign(target, self._recording.cast(self._computed(node, pure, overload), type_at(node)))

    def _assign(self, node: Node, new: Value) -> None:
        node, recording = self._outer.get(node, node), self._recording
        base, name = nodes.base_of(node), _name(node)
        if base is None:
            self._contents[node] = new
        elif nodes.written(node) or name in _COPIES or name in _RESHAPES:
            self._assign(base, recording.reshape(new, self.value(base).shape))
        elif name == "select" and node.args[1] == 0:
            self._assign(base, recording.put(self.value(base), [self._position(node)], new, from_end=True))
        else:
            raise Declined("a write through a view")

    # Operators

    def _computed(self, node: Node, name: str = "", overload: Any = None) -> Value:
        is_list = nodes.IS_CHOICE in node.meta and _name(node) != "where"
        if is_list and nodes.may_have_gradient(node) and gradients.is_expected([node.meta["val"]]):
            raise Declined("a list of which a gradient may need only some items")
        if node.target is operator.getitem:
            return self._part(*node.args)
        name, overload = (name, overload) if name else (_name(node), node.target)
        recording, of = self._recording, type_at(node)
        Value(of)  # It declines an unusual type.
        if not name:
            raise Declined(f"`{getattr(node.target, '__name__', node.target)}`")
        given = nodes.arguments(node)
        if name in _FILLS or name in ("full", "full_like", "new_full", "scalar_tensor", "fill", "copy"):
            source = next((given[key] for key in ("fill_value", "s", "value", "src") if key in given), _FILLS.get(name))
            if not isinstance(source, torch.fx.Node):
                return recording.constant(source, of)
            value = self._operand(source, of)
            return recording.broadcast(value, of.shape)
        if not node.all_input_nodes and name in ("arange", "eye", "linspace"):
            return recording.plain(lambda: overload(*node.args, **node.kwargs), of, (overload, repr(given)))
        if name in ("cat", "concat", "concatenate", "stack"):
            parts = [self._operand(part, of) for part in node.args[0]]
            if len({len(part.shape) for part in parts}) == 1:
                return (recording.stack if name == "stack" else recording.concatenate)(parts, given["dim"])
        elif name == "select":
            return recording.take_along(self.value(node.args[0]), given["dim"], self._position(node), from_end=True)
        elif all(
            nodes.is_tensor(each) and each.meta["val"].device in (of.extra, types.CPU) for each in node.all_input_nodes
        ):
            return self._of_tensors(node, name, overload, given, of)
        raise Declined(f"`{name}`")

    def _part(self, whole: Node, position: int) -> Value:
        whole = self._outer.get(whole, whole)
        if whole.target is aten.unbind.int:
            axis = nodes.arguments(whole)["dim"]
            return self._recording.take_along(self.value(whole.args[0]), axis, self._operand(position), from_end=True)
        if whole not in self._parts:
            raise Declined(f"`{_name(whole)}`")
        return self._parts[whole][position]

    def _of_tensors(self, node: Node, name: str, overload: Any, given: dict[str, Any], of: ArrayType) -> Value:
        recording = self._recording
        if name == "where" and len(node.args) == 3:
            return self._where(node, of)
        first = self.value(node.all_input_nodes[0]) if node.all_input_nodes else None
        if first is None or overload in (None, aten.view.dtype, aten.masked_fill.Tensor):
            raise Declined(f"`{name}`")
        if name in _COPIES and first.type.extra == of.extra:
            return recording.cast(first, of)
        if name in _RESHAPES or name == "item":
            return recording.reshape(recording.cast(first, of), of.shape)
        if name in ("broadcast_to", "expand", "expand_as"):
            return recording.broadcast(first, of.shape)
        if name in ("detach", "detach_"):
            return recording.elementwise("detach", [first], of, aten.detach.default) if of.kind == "float" else first
        if name == "slice":
            return recording.slice(first, given["dim"], slice(given["start"], given["end"], given["step"]))
        if (order := _order(name, given, len(of.shape))) is not None:
            return recording.transpose(first, order)
        if name in ("index", "index_put") and not given.get("accumulate"):
            return self._indexed(first, given, of)
        if name in ("bmm", "dot", "linear", "matmul", "mm", "mv", "outer"):
            return self._product(name, node, of)
        if overload in (aten.max.other, aten.min.other):
            name, overload = f"{name}imum", getattr(aten, f"{name}imum").default
        if name in _ALONG and len(node.all_input_nodes) == 1:
            return self._along(name, first, given, of)
        if name not in _COPIES and (name in _ELEMENTWISE or torch.Tag.pointwise in overload.tags):
            return self._elementwise(node, name, overload, of)
        raise Declined(f"`{name}`")

    def _where(self, node: Node, of: ArrayType) -> Value:
        recording, role = self._recording, node.meta.get(nodes.ROLE)
        flag, a = self._operand(node.args[0], recording.arrays.flag), self._operand(node.args[1], of)
        if role == "gate":
            return recording.gate(flag, a)
        b = self._operand(node.args[2], of)
        return recording.guard(flag, a, b) if role == "guard" else recording.where(flag, a, b, of_arms=bool(role))

    def _indexed(self, array: Value, given: dict[str, Any], of: ArrayType) -> Value:
        recording, (*leading, last) = self._recording, given["indices"]
        indices = [self.value(index) for index in given["indices"] if index is not None]
        if any(index.type.dtype not in recording.arrays.index_dtypes for index in indices):
            raise Declined("a mask as an index")
        if len(indices) == len(leading) + 1:
            if "values" in given:
                return recording.put(array, indices, self._operand(given["values"], of), from_end=True)
            return recording.take(array, indices, from_end=True)
        if "values" in given or last is None or len(indices) > 1:
            raise Declined("an index that skips an axis")
        return recording.take_along(array, len(leading), indices[0], from_end=True)

    def _product(self, name: str, node: Node, of: ArrayType) -> Value:
        recording, operands = self._recording, [self.value(each) for each in node.args if each is not None]
        if node.kwargs or any(each.type.dtype is not of.dtype for each in operands):
            raise Declined("a product of mixed precision")
        a, b, *bias = operands
        if name == "outer":
            a, b = recording.reshape(a, (*a.shape, 1)), recording.reshape(b, (1, *b.shape))
        product = recording.matmul(
            a, recording.transpose(b, range(len(b.shape))[::-1]) if name == "linear" else b, of.shape
        )
        add = functools.partial(recording.arrays.apply, "add")
        return recording.elementwise("add", [product, *bias], of, add) if bias else product

    def _along(self, name: str, value: Value, given: dict[str, Any], of: ArrayType) -> Value:
        overload, recording = _ALONG[name], self._recording
        parameter = next(each for each in overload._schema.arguments if each.name in ("dim", "dims"))
        axes, takes_list = given.get(parameter.name), "List" in str(parameter.type)
        if axes is None or (axes == [] and name != "flip"):
            value, axes = recording.reshape(value, (torch.Size(value.shape).numel(),)), 0
        axes = [axes] if isinstance(axes, int) else list(axes)
        if len(axes) > 1 and not takes_list:
            raise Declined(f"`{name}` over several axes")
        options = {key: each for key, each in given.items() if key not in ("self", "keepdim", parameter.name)}

        def function(array: Any, own: list[int]) -> Any:
            return overload(array, **options, **{parameter.name: own if takes_list else own[0]})

        return recording.along(value, axes, of, function, (name, repr(options)), is_linear=name in _LINEAR_ALONG)

    def _elementwise(self, node: Node, name: str, overload: Any, of: ArrayType) -> Value:
        recording, arguments = self._recording, [*node.args, *node.kwargs.values()]
        tensors = [each.meta["val"] for each in arguments if isinstance(each, torch.fx.Node)]
        common, wanted = None, of
        if nodes.written(node):  # `x.gt_(0)` or `x += wider` computes in another dtype than it stores.
            with private.untraced(), torch.no_grad():
                args, kwargs = torch.fx.node.map_arg((node.args, node.kwargs), lambda each: each.meta["val"])
                of = _with_dtype(of, overload(*args, **kwargs).dtype)
        if len({each.dtype for each in tensors}) > 1:  # With lanes, a tensor of no axes would no longer give way.
            with private.untraced():
                dtype = torch.result_type(*tensors) if len(tensors) == 2 else of.dtype
            common = _with_dtype(of, dtype)
        if common and name.startswith(("logical", "masked")):
            common = recording.arrays.flag if name.startswith("logical") else None
        is_operand = [isinstance(each, torch.fx.Node) for each in arguments]
        is_operand[:2] = [isinstance(each, (torch.fx.Node, int, float)) for each in node.args[:2]] + is_operand[
            len(node.args) : 2
        ]
        operands = [
            self._operand(each, common) if isinstance(each, torch.fx.Node) else recording.literal(each)
            for each, is_one in zip(arguments, is_operand, strict=True)
            if is_one
        ]
        if common and name in _SCALINGS and of.kind == "float" and of.dtype.itemsize == 2 and not operands[1].shape:
            of = _with_dtype(of, torch.float32)  # PyTorch does not round such a factor to 16 bits.
            operands = [recording.cast(operands[0], of), self._operand(node.args[1], of)]
        if name in _DIVISIONS and of.kind != "float":
            if operands[1].constant == 0:
                raise Declined("a division by zero")
            if isinstance(node.args[1], torch.fx.Node):
                operands[1] = recording.divisor(operands[1])
        rest = tuple(each for each, is_one in zip(arguments, is_operand, strict=True) if not is_one)

        def function(*values: Any) -> Any:
            remaining = iter(values)
            every = [next(remaining) if is_one else each for each, is_one in zip(arguments, is_operand, strict=True)]
            keywords = dict(zip(node.kwargs, every[len(node.args) :], strict=True))
            return arrays.elementwise(of.dtype, overload, *every[: len(node.args)], **keywords)

        are_flags = all(each.type.kind == "bool" for each in operands)
        step = None if rest else _OF_FLAGS.get(name) if are_flags else _STEPS.get(name)
        is_scaling = name in ("div", "mul") and type(node.args[1]) in (int, float) and 0 < abs(node.args[1]) < 1e38
        cost = 1 if name in _CHEAP or of.kind != "float" else DEAR
        detail: Hashable = None if step else (overload, repr(rest), *node.kwargs)
        is_linear = name in _LINEAR or is_scaling
        result = recording.elementwise(
            step or f"aten.{name}", operands, of, function, detail, is_linear=is_linear, cost=cost
        )
        return recording.cast(result, wanted)


def _with_dtype(of: ArrayType, dtype: Any) -> ArrayType:
    return of._replace(kind=types.kind_of(dtype), dtype=dtype)


def _order(name: str, given: dict[str, Any], rank: int) -> list[int] | None:
    order = list(range(rank))
    if name in ("mT", "swapaxes", "transpose") and rank:
        a, b = list(given.values())[1:] or (-1, -2)
        order[a], order[b] = order[b], order[a]
        return order
    return given["dims"] if name == "permute" else order[::-1] if name in ("numpy_T", "t") else None
