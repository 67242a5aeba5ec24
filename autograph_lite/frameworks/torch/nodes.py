"""What the nodes of a `torch.fx` graph do to memory: which are views, and which write."""

from __future__ import annotations

import operator
from typing import Any

import torch

from autograph_lite.frameworks.torch import private

aten = torch.ops.aten
Node = Any
SYMBOLS = (torch.SymInt, torch.SymFloat, torch.SymBool)

# Keys of a node's `meta`. It goes with each copy of the node, and is cleared when the trace ends.
PREFIX = "autograph_lite."
_IS_VIEW = PREFIX + "is_view"
_MEMORY = PREFIX + "memory"
LOCATION = PREFIX + "location"  # Of a write.
EVENT = PREFIX + "event"  # What a staged construct means for aliasing. None on its other nodes.
HAS_EFFECTS = PREFIX + "has_effects"
HAS_NO_GRADIENT = PREFIX + "has_no_gradient"
KEEPS_OPERANDS = PREFIX + "keeps_operands"  # For its backward pass.
HAS_NEW_OFFSET = PREFIX + "has_new_offset"
IS_CHOICE = PREFIX + "is_choice"  # It picks among values, of which Python would have used only some.
IS_LOOP_RESULT = PREFIX + "is_loop_result"  # A `where` that discards the result of a loop of no iterations.
REPLAY = PREFIX + "replay"  # The same for all the nodes of one select, or of one run of many iterations.
ROLE = PREFIX + "role"  # Of a `where` among those: "select", "gate" or "guard".
IS_RANDOM = PREFIX + "is_random"
IS_TOTAL = PREFIX + "is_total"  # Part of a construct that cannot fail.

_SIZE_QUERIES = (aten.sym_size.int, aten.sym_numel.default, aten.sym_stride.int, aten.sym_storage_offset.default)
_RANDOM_RATES = ("dropout", "dropout_p")


def is_tensor(node: Node) -> bool:
    return isinstance(node.meta.get("val"), torch.Tensor)


def is_size_arithmetic(node: Node) -> bool:
    """Whether `node` makes a symbolic number without reading any tensor's elements."""
    is_symbol = isinstance(node.meta.get("val"), SYMBOLS)
    return is_symbol and (node.target in _SIZE_QUERIES or all(map(_is_symbol, node.all_input_nodes)))


def new_symbols(node: Node) -> list[Any]:
    """The data-dependent numbers that `node` is the source of."""
    return list(node.meta.get("unbacked_bindings") or ())


def gives_new_size(node: Node) -> bool:
    """Whether `node` names a size of a loop's state that varies."""
    return node.target is aten.sym_size.int and bool(new_symbols(node))


def _is_symbol(node: Node) -> bool:
    return isinstance(node.meta.get("val"), SYMBOLS)


def arguments(node: Node) -> dict[str, Any]:
    """The arguments of a call of an operator, by name."""
    parameters = private.schema_of(node).arguments
    defaults = {parameter.name: parameter.default_value for parameter in parameters}
    return {**defaults, **dict(zip(defaults, node.args, strict=False)), **node.kwargs}


def written(node: Node) -> list[Node]:
    """The operands that `node` changes in place."""
    schema = private.schema_of(node)
    if schema is None:
        return []
    if "running_mean" in (names := [parameter.name for parameter in schema.arguments]) and not schema.is_mutable:
        # The normalisations update their statistics, and their schemas do not say so.
        given = arguments(node)
        updates = given.get("training") or given.get("use_input_stats")
        operands = [given["running_mean"], given["running_var"]] if updates else []
    elif schema.is_mutable and node.target is not aten.detach_.default:
        given = arguments(node)
        changes = [parameter.alias_info and parameter.alias_info.is_write for parameter in schema.arguments]
        operands = [given[name] for name, changed in zip(names, changes, strict=True) if changed]
    else:
        return []
    flat = [part for operand in operands for part in (operand if isinstance(operand, (list, tuple)) else [operand])]
    return [part for part in flat if part is not None]


def reshapes_in_place(node: Node) -> bool:
    return torch.Tag.inplace_view in getattr(node.target, "tags", ()) and node.target is not aten.detach_.default


def is_random(node: Node) -> bool:
    if torch.Tag.nondeterministic_seeded not in getattr(node.target, "tags", ()):
        return bool(node.meta.get(IS_RANDOM))
    given = arguments(node)
    rates = (*_RANDOM_RATES, "p") if "dropout" in str(node.target) else _RANDOM_RATES
    return given.get("train") is not False and given.get("training") is not False and 0 not in map(given.get, rates)


def is_observable(node: Node) -> bool:
    """Whether `node` prints or may fail on purpose, or keeps alive a construct that does."""
    if node.target is aten._assert_tensor_metadata.default:
        return len(node.args) + len(node.kwargs) == 1  # Export adds fuller ones of its own, beside each cast.
    if node.op != "call_function" or getattr(private.schema_of(node), "is_mutable", False):
        return False
    return node.target is torch.ops.higher_order.print or bool(node.is_impure(impure_random=False))


def has_effects(node: Node) -> bool:
    return bool(node.meta.get(HAS_EFFECTS) or written(node) or is_observable(node))


def base_of(node: Node) -> Node | None:
    """The operand whose memory the result of `node` shares."""
    if node.op != "call_function":
        return None
    if (changed := written(node)) and (schema := private.schema_of(node)).returns and schema.returns[0].alias_info:
        return None if reshapes_in_place(node) else changed[0]
    if _IS_VIEW not in node.meta:
        node.meta[_IS_VIEW] = _is_view(node)
    return node.args[0] if node.meta[_IS_VIEW] else None


def _is_view(node: Node) -> bool:
    first = node.args[0] if node.args else None
    if not isinstance(first, torch.fx.Node):
        return False
    if node.target is operator.getitem:
        return base_of(first) is not None
    if first.op == "get_attr":  # The example value of a constant has a storage of its own.
        returns = getattr(private.schema_of(node), "returns", None)
        return bool(returns and returns[0].alias_info)
    value = node.meta.get("val")
    value = value[0] if isinstance(value, (list, tuple)) and value else value
    if not (isinstance(value, torch.Tensor) and is_tensor(first)) or not private.schema_of(node):
        return False
    return bool(private.storage_of(value) == private.storage_of(first.meta["val"]))


def lineage(node: Node) -> list[Node]:
    """`node`, the node that it is a view of, and so on to the one that made the memory."""
    chain = [node]
    while (base := base_of(chain[-1])) is not None:
        chain.append(base)
    return chain


def root_of(node: Node) -> Node:
    return lineage(node)[-1]


def memory_of(node: Node) -> str:
    """A name that is the same for all the nodes that share one tensor's elements."""
    root = root_of(node)
    return str(root.meta.setdefault(_MEMORY, root.target if root.op == "get_attr" else root.name))


def may_have_gradient(node: Node) -> bool:
    """False where it is certain that eager PyTorch would track none, as for a buffer that only counts."""
    dtype = getattr(node.meta.get("val"), "dtype", None)
    if _is_symbol(node) or (dtype and not (dtype.is_floating_point or dtype.is_complex)):
        return False
    chain = lineage(node)
    return not (any(view.target is aten.detach.default for view in chain) or chain[-1].meta.get(HAS_NO_GRADIENT))


def note_gradient(node: Node) -> None:
    """Work out `may_have_gradient` for a new node, and for what it writes."""
    if node.op != "call_function":
        return
    flows = torch.is_grad_enabled() and any(map(may_have_gradient, node.all_input_nodes))
    node.meta[HAS_NO_GRADIENT] = not flows
    if flows and getattr(private.schema_of(node), "is_mutable", False):
        for operand in written(node):
            root_of(operand).meta[HAS_NO_GRADIENT] = False


def simplify(graph: Any) -> None:
    """Drop the copies of scalars that nothing changes, and count a loop's iterations once. Each call there is slow."""
    changed = {root_of(operand) for node in graph.nodes for operand in written(node)}
    sums: dict[Any, Node] = {}
    for node in list(graph.nodes):
        if node.target not in (aten.clone.default, aten._to_copy.default, aten.add.Tensor) or node.meta["val"].shape:
            continue
        if not changed.isdisjoint(map(root_of, (node, *node.all_input_nodes))):
            continue
        if node.target is aten.add.Tensor:
            same = sums.setdefault((node.args, tuple(map(type, node.args)), tuple(node.kwargs.items())), node)
        else:
            old, new = node.args[0].meta["val"], node.meta["val"]
            same = node.args[0] if (old.dtype, old.device) == (new.dtype, new.device) else node
        if same is not node:
            node.replace_all_uses_with(same)
            graph.erase_node(node)


def finish(graph: Any) -> None:
    """The last touches to a graph or a subgraph."""
    _protect_kept_operands(graph)
    _read_each_index_once(graph)
    if any(HAS_NEW_OFFSET in node.meta for node in graph.nodes):
        views = [node for node in graph.nodes if any(HAS_NEW_OFFSET in view.meta for view in lineage(node))]
        for node in filter(is_tensor, views):
            private.forget_offset(node)


def _read_each_index_once(graph: Any) -> None:
    """PyTorch cannot decompose a graph that makes several symbols of one tensor."""
    first: dict[Node, Node] = {}
    for node in list(graph.nodes):
        if first and written(node):
            first = {key: item for key, item in first.items() if root_of(key) not in map(root_of, written(node))}
        if node.target is aten.item.default and first.setdefault(node.args[0], node) is not node:
            if all(user.target is aten.select.int for user in node.users):
                node.replace_all_uses_with(first[node.args[0]])
                graph.erase_node(node)


def _protect_kept_operands(graph: Any) -> None:
    """Give a control-flow operator a copy of each operand that changes later. Its backward pass reads them again."""
    changed: set[Node] = set()
    for node in reversed(list(graph.nodes)):
        changed.update(map(root_of, written(node)))
        for operand in node.all_input_nodes if node.meta.get(KEEPS_OPERANDS) else ():
            if root_of(operand) in changed:
                with graph.inserting_before(node):
                    copy = graph.call_function(aten.clone.default, (operand,))
                copy.meta = {"val": operand.meta["val"], "nn_module_stack": node.meta.get("nn_module_stack")}
                copy.meta[_IS_VIEW] = False
                node.replace_input_with(operand, copy)


def constant_of(node: Node) -> Any:
    """The Python number that `node` makes a tensor of, or None."""
    value = node.args[0] if node.target is aten.scalar_tensor.default else None
    return value if isinstance(value, (int, float)) else None
