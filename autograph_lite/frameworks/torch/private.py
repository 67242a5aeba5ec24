"""All that the backend takes from PyTorch's private or experimental modules."""

from __future__ import annotations

import contextlib
import functools
import math
import operator
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any

import torch
from torch.fx.experimental import proxy_tensor

from autograph_lite.conversion.frames import refusal
from autograph_lite.errors import StagingError
from autograph_lite.frameworks.torch.awaiting import POW

_NEEDED = """
    _C._dispatch_tls_is_dispatch_key_included _ops.OperatorBase ops.aten._assert_async ops.aten._assert_scalar
    ops.higher_order.cond ops.higher_order.print ops.higher_order.while_loop
    fx.experimental.proxy_tensor.disable_proxy_modes_tracing fx.experimental.proxy_tensor.track_tensor_tree
"""
_TRACKERS = ("tensor_tracker", "symnode_tracker", "sympy_expr_tracker")
_MEMOS = ("constant", "item_memo", "nonzero_memo", "unique_memo", "unique_consecutive_memo")


def _too_different(missing: str) -> StagingError:
    cause = f"PyTorch {torch.__version__} has no `{missing}`, which staging needs"
    return refusal(cause, "Install the version that `pip install autograph_lite[torch]` chooses.")


def require(tracer: Any) -> None:
    """Refuse to stage with a PyTorch that lacks any of it."""
    for owner, names in (torch, _NEEDED.split()), (tracer, _TRACKERS):
        for name in names:
            try:
                operator.attrgetter(name)(owner)
            except AttributeError:
                raise _too_different(name) from None


def current_tracer() -> Any:
    """The `torch.fx` tracer that is recording this thread's operations, or None."""
    try:
        if proxy_tensor._CURRENT_MAKE_FX_TRACER is None:
            return None
        mode = proxy_tensor.get_proxy_mode()
    except AttributeError as error:
        raise _too_different(str(error.name)) from None
    if mode is None:
        return None
    # Export's mode is visible to every thread, but only one of them dispatches to it.
    is_ours = not mode.pre_dispatch or torch._C._dispatch_tls_is_dispatch_key_included(torch.DispatchKey.PreDispatch)
    return mode.tracer if is_ours else None


@contextlib.contextmanager
def untraced() -> Iterator[None]:
    """A context in which operations compute on stand-in tensors, and leave nothing in the graph."""
    with torch._C.DisableTorchFunction(), proxy_tensor.disable_proxy_modes_tracing():
        yield


@contextlib.contextmanager
def with_real_tensors() -> Iterator[None]:
    with untraced(), torch._subclasses.fake_tensor.unset_fake_temporarily():
        yield


def add_call(tracer: Any, operator: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """A node that is no line of the user's, and so needs no stack trace."""
    with without_stack_traces(tracer):
        return tracer.create_node("call_function", operator, arguments, keywords)


@contextlib.contextmanager
def without_stack_traces(tracer: Any) -> Iterator[bool]:
    """Gives whether the tracer would have recorded them."""
    records, tracer.record_stack_traces = tracer.record_stack_traces, False
    try:
        yield records
    finally:
        tracer.record_stack_traces = records


def uncompiled_module(root: Any, graph: Any) -> Any:
    """A `GraphModule` that has no code until `compile_modules`.

    Most are thrown away with an abandoned trace, and making one would compile again all those inside it.
    """
    module: Any = torch.fx.GraphModule.__new__(torch.fx.GraphModule)
    vars(module)["recompile"] = lambda: None
    module.__init__(root, graph)
    return module


def compile_modules(made: list[Any], outermost: list[Any]) -> None:
    for module in made:
        del module.recompile
        # After a `no_grad` region, export deletes the subgraphs of subgraphs. It then sets them again from these.
        vars(module).update(module._modules)
    for module in outermost:
        module.recompile()


def attributes_of(tensor: Any) -> tuple[Any, tuple[Any, ...], Any]:
    """Its dtype, shape and device. Reading each would pass through all of export's modes."""
    with torch._C.DisableTorchFunction():
        return tensor.dtype, tuple(tensor.shape), tensor.device


def bind(tracer: Any, values: Any, node: Any) -> Any:
    """Make `values`, a tensor, a symbolic number or a tuple of them, stand for the result of `node`."""
    with torch._C.DisableTorchFunction():
        return proxy_tensor.track_tensor_tree(values, torch.fx.Proxy(node, tracer), constant=None, tracer=tracer)


def module_stack(tracer: Any) -> dict[str, tuple[str, str]]:
    """The modules that are running, as export wants them noted on each node."""
    stack = tracer.module_stack.items()
    return {key: (path, f"{cls.__module__}.{cls.__qualname__}") for key, (path, cls) in stack}


def trainable_nodes(tracer: Any) -> set[Any]:
    """The nodes so far whose tensors require a gradient. A node's own example value does not say."""
    return {entry.proxy.node for tensor, entry in tracer.tensor_tracker.items() if tensor.requires_grad}


def is_stand_in(tensor: Any) -> bool:
    """Whether `tensor` has no data."""
    return isinstance(tensor, torch._subclasses.FakeTensor)


def is_operator(function: Any) -> bool:
    """Whether `function` is one of `torch.ops`."""
    return isinstance(function, (torch._ops.OperatorBase, torch._ops.OpOverloadPacket))


def schema_of(node: Any) -> Any:
    return getattr(node.target, "_schema", None)


def storage_of(tensor: Any) -> Any:
    return tensor.untyped_storage()._cdata if tensor.layout == torch.strided else id(tensor)


def forget_offset(node: Any) -> None:
    """Take out of a view's example value the symbol that tracing made up for its offset."""
    example = node.meta["val"]
    with untraced():
        node.meta["val"] = torch.empty_strided(
            example.shape, example.stride(), dtype=example.dtype, device=example.device
        )
    node.meta.pop("unbacked_bindings", None)


def expression_of(symbol: Any) -> Any:
    return symbol.node.expr


def is_data_dependent(size: Any) -> bool:
    return isinstance(size, torch.SymInt) and bool(data_dependent_symbols(size))


def data_dependent_symbols(size: Any) -> set[Any]:
    from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols

    return set(free_unbacked_symbols(size))


def all_symbols() -> set[Any]:
    mode = torch._guards.detect_fake_mode()
    return set(mode.shape_env.var_to_range) if mode and mode.shape_env else set()


def new_size(least: int) -> Any:
    """A size about which nothing else is known. The next node that is bound must give it."""
    from torch.fx.experimental.symbolic_shapes import _constrain_range_for_size

    with untraced():
        size = torch._guards.detect_fake_mode().shape_env.create_unbacked_symint()
        _constrain_range_for_size(size, least)
    return size


def upper_bound(size: Any) -> int | None:
    if type(size) is int:
        return size
    bound = size.node.shape_env.bound_sympy(expression_of(size)).upper
    return int(bound) if bound.is_Integer and bound < 1 << 31 else None


def lower_bound(size: Any) -> int:
    """Tracing takes the size of an input to be at least 2, but a program may be run with less."""
    from torch.utils._sympy.numbers import int_oo
    from torch.utils._sympy.value_ranges import ValueRanges, bound_sympy

    ranges, own = size.node.shape_env.var_to_range, data_dependent_symbols(size)
    known = {each: ranges[each] if each in own else ValueRanges(0, int_oo) for each in expression_of(size).free_symbols}
    bound = bound_sympy(expression_of(size), known).lower
    return max(int(bound), 0) if bound.is_Integer else 0


class SizeKnowledge:
    """All that tracing knows now of the sizes that depend on data."""

    def __init__(self) -> None:
        mode = torch._guards.detect_fake_mode()
        self._sizes = sizes = mode and mode.shape_env
        if sizes:
            self._counts = {symbol: len(tests) for symbol, tests in sizes.deferred_runtime_asserts.items()}
            self._ranges, self._axioms, self._replaced = (
                dict(sizes.var_to_range),
                dict(sizes.axioms),
                {*sizes.replacements},
            )

    def restore(self) -> list[tuple[Any, str]]:
        """Forget what has since been assumed of those sizes alone, and return it."""
        sizes, assumed = self._sizes, []
        for symbol, tests in sizes.deferred_runtime_asserts.items() if sizes else ():
            start = self._counts.get(symbol, 0)
            outer = [test for test in tests[start:] if {symbol, *test.expr.free_symbols} <= self._ranges.keys()]
            tests[start:] = [test for test in tests[start:] if test not in outer]
            assumed += outer
        if not assumed:
            return []
        for symbol in {
            symbol for test in assumed for symbol in test.expr.free_symbols if sizes.is_unbacked_symint(symbol)
        }:
            sizes.var_to_range[symbol] = self._ranges[symbol]
            if symbol not in self._replaced:
                sizes.replacements.pop(symbol, None)
        for axiom in [each for each in sizes.axioms.keys() - self._axioms if each.free_symbols <= self._ranges.keys()]:
            del sizes.axioms[axiom]
        sizes.num_deferred_runtime_asserts += 1  # It is part of the key of PyTorch's caches.
        if hasattr(sizes, "_replacements_version_counter"):  # PyTorch 2.10 has no cache that it keys.
            sizes._replacements_version_counter += 1
        sizes._update_version_counter()
        for cached in filter(lambda member: hasattr(member, "cache_clear"), vars(type(sizes)).values()):
            cached.cache_clear()
        return [(test.expr, f"Runtime assertion failed for expression {test.expr}") for test in assumed]


def evaluated(tracer: Any, expression: Any) -> Any:
    """A symbolic value for an expression of symbols that the graph has."""
    from torch.utils._sympy.interp import sympy_interp
    from torch.utils._sympy.reference import PythonReferenceAnalysis

    known = {symbol: tracer.sympy_expr_tracker.get(symbol) for symbol in expression.free_symbols}
    if None in known.values():
        return None
    return sympy_interp(PythonReferenceAnalysis, {symbol: each.value for symbol, each in known.items()}, expression)


def without_guessing_sizes() -> Any:
    """A context in which a size such as ``n - 1`` is not taken to differ from 1 merely since the example's does."""
    return torch.fx.experimental._config.patch(backed_size_oblivious=True)


def assume(condition: Any) -> None:
    """Tell tracing what holds of a size. The graph tests it."""
    torch._check(condition)


def is_constant(symbol: Any) -> bool:
    """Whether a `SymInt`, `SymFloat` or `SymBool` has only one possible value."""
    if not (symbols := expression_of(symbol).free_symbols):
        return True
    if type(symbol) is not torch.SymBool or symbols != data_dependent_symbols(symbol):
        return False
    return symbol.node.shape_env._maybe_evaluate_static(expression_of(symbol)) is not None


def ignoring_new_symbols(tensor: Any) -> Any:
    """A context for a write through ``x[i]``. Autograd takes the view again, which makes up a symbol for its offset."""
    with torch._C.DisableTorchFunction():
        is_at_traced_offset = is_stand_in(tensor) and tensor._is_view() and is_data_dependent(tensor.storage_offset())
    return (
        tensor.fake_mode.shape_env.ignore_fresh_unbacked_symbols() if is_at_traced_offset else contextlib.nullcontext()
    )


def is_value_needed(error: BaseException) -> bool:
    from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode

    fake = torch._subclasses.fake_tensor
    if type(error) is RuntimeError and str(error).startswith(".numpy() is not supported"):
        return True
    return isinstance(error, (GuardOnDataDependentSymNode, fake.DataDependentOutputException))


def overridden_builtin(function: Any) -> Any:
    """While it traces, export replaces `max`, `min` and `math.pow`. This is the original, or None."""
    if type(function) is not functools.partial and type(function) is not FunctionType:
        return None
    if function is math.pow:
        return POW
    keywords = getattr(function, "keywords", {})
    return keywords.get("real_callable") if function is max or function is min else None


def is_context_decorator(function: FunctionType) -> bool:
    """Whether this is the wrapper that `torch.no_grad` or its like puts around a function."""
    return function.__globals__.get("__name__") == "torch.utils._contextlib" and "__wrapped__" in vars(function)


def settle_caches(module: Any) -> None:
    """A recurrent layer lists its weights again once export has replaced them. That must not happen in a branch."""
    if isinstance(module, torch.nn.RNNBase):
        module._update_flat_weights()


def buffers_of(module: Any) -> dict[str, Any]:
    buffers: dict[str, Any] = module._buffers
    return buffers


def one_level(value: Any) -> tuple[list[Any], Any, Callable[[list[Any]], Any]] | None:
    """The children of a registered container, its structure, and how to rebuild it."""
    registered = torch.utils._pytree.SUPPORTED_NODES.get(type(value))
    if registered is None:
        return None
    children, context = registered.flatten_fn(value)
    return list(children), (type(value), context), lambda parts: registered.unflatten_fn(parts, context)


def add_size_assertions(graph_module: Any) -> None:
    """Give a subgraph the run-time tests of what tracing assumed about its data-dependent sizes."""
    from torch.fx.passes.runtime_assert import insert_deferred_runtime_asserts

    if any("unbacked_bindings" in node.meta for node in graph_module.graph.nodes):
        shape_env = torch._guards.detect_fake_mode().shape_env
        if shape_env.deferred_runtime_asserts:
            with proxy_tensor.disable_proxy_modes_tracing():  # `torch.sym_max` of a proxy needs its override.
                insert_deferred_runtime_asserts(graph_module, shape_env, "autograph_lite", export=True)


def _forget_value(tensor: Any) -> None:
    """Tracing caches the concrete values of some tensors. A write in a branch or a loop invalidates them."""
    if is_stand_in(tensor):
        for memo in _MEMOS:
            setattr(tensor, memo, None)


class _Overlay:
    """A tracer's table of nodes, to which entries are added without changing the table underneath."""

    def __init__(self, base: Any) -> None:
        self._base = base
        self.added: Any = type(base.added if type(base) is _Overlay else base)()

    def __setitem__(self, value: Any, entry: Any) -> None:
        self.added[value] = entry

    def __contains__(self, value: Any) -> bool:
        return value in self.added or value in self._base

    def get(self, value: Any, default: Any = None) -> Any:
        if (entry := self.added.get(value)) is not None:
            return entry
        entry = self._base.get(value)
        if isinstance(value, torch.Tensor) and entry is not None:
            _forget_value(value)
            entry.constant = None
        return default if entry is None else entry


@contextlib.contextmanager
def temporary_bindings(tracer: Any) -> Iterator[None]:
    """Afterwards, every value stands for the node that it stood for before."""
    base = {name: getattr(tracer, name) for name in _TRACKERS}
    vars(tracer).update({name: _Overlay(table) for name, table in base.items()})
    running, scope = dict(tracer.module_stack), dict(vars(tracer.scope))
    try:
        yield
    finally:
        for key in tracer.module_stack.keys() - running:  # The tracer leaves them there when a module raises.
            del tracer.module_stack[key]
        vars(tracer.scope).update(scope)
        for tensor in tracer.tensor_tracker.added:
            _forget_value(tensor)
        vars(tracer).update(base)


def extend_dynamo(
    replace_constant: Callable[[Any, str], Any],
    explain: Callable[[Any, int, Exception], Exception | None],
    skipped: list[str],
) -> None:
    """Teach Dynamo, which accepts only literals among a code object's constants, about one more kind.

    `replace_constant` gets a constant and the attribute that is about to be taken of it. It returns a module to trace
    in its place, a reason why there is none, or None for an ordinary constant. `explain` gets a code object, its
    running line and the error that stops a compilation which allows no graph break, and may return a better one.
    The frames of the `skipped` packages and modules run as they are.
    """
    try:
        from torch._dynamo import exc, symbolic_convert, trace_rules, variables

        translator = symbolic_convert.InstructionTranslatorBase
        load_constant, run = translator._load_const, translator.run
        for name in skipped:
            trace_rules.add(name)
    except (AttributeError, ImportError):
        return  # This runs inside the user's import of PyTorch, which must not fail. Dynamo will name our runtime.

    def load(self: Any, instruction: Any) -> Any:
        following = (later.argval for later in self.instructions[self.instruction_pointer :][:3])
        found = replace_constant(instruction.argval, next((name for name in following if type(name) is str), ""))
        if found is None:
            return load_constant(self, instruction)
        if isinstance(found, str):
            exc.unimplemented(gb_type="autograph_lite runtime", context="", explanation=found, hints=[])
        return variables.PythonModuleVariable(found, source=self.import_source(found.__name__))

    def run_explained(self: Any) -> Any:
        try:
            return run(self)
        except (exc.Unsupported, exc.UserError) as error:
            if self.one_graph and (better := explain(self.f_code, self.lineno, error)):
                raise better from error
            raise

    translator._load_const, translator.run = load, run_explained


def dynamo_refusal(text: str) -> Exception:
    """A `StagingError` that Dynamo passes on as it is."""
    from torch._dynamo.exc import Unsupported

    error: Exception = type("StagingError", (StagingError, Unsupported), {"__module__": "autograph_lite"})(text)
    return error


def version_of(tensor: Any) -> int:
    """It rises with each change in place."""
    return 0 if tensor.is_inference() else int(tensor._version)
