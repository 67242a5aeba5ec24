"""The one place that relies on what JAX does not export, such as that a tracer's equation can still be changed."""

from __future__ import annotations

import functools
import importlib
import sys
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from jax import lax, make_jaxpr
from jax._src import ad_util, checkify, config, core, dispatch, shard_map, state
from jax._src.interpreters import ad, mlir
from jax._src.interpreters.partial_eval import DynamicJaxprTrace, DynamicJaxprTracer
from jax._src.state import discharge
from jax.errors import JaxRuntimeError

_visited: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


def new_ancestors(value: Any) -> Iterator[Any]:
    """The equations of an open trace that `value` is computed by, except those that an earlier call gave.

    Their `primitive` and `params` may be assigned.
    """
    pending = [value]
    while pending:
        tracer = pending.pop()
        equation = tracer.parent if isinstance(tracer, DynamicJaxprTracer) else None
        if equation is not None and id(equation) not in _visited:
            _visited[id(equation)] = equation
            pending += equation.in_tracers
            yield equation


def _equations_so_far() -> Any:
    """The growing list of the innermost jaxpr that is being built, or None."""
    trace = core.trace_ctx.trace
    while not isinstance(trace, DynamicJaxprTrace):
        if (trace := getattr(trace, "parent_trace", None)) is None:
            return None
    return trace.frame.tracing_eqns


def watch_for_no_effects() -> Callable[[], bool] | None:
    """A test of whether the graph that is being traced has gained no effect. None where operations run at once."""
    if (equations := _equations_so_far()) is None:
        return None
    start = len(equations)
    return lambda: not any(getattr(equation, "effects", None) for equation in equations[start:])


def has_ended(value: Any) -> bool:
    """Whether this is a tracer whose trace has been closed."""
    return isinstance(value, core.Tracer) and not value._trace.is_valid()


def called_by(primitive: Any) -> Any:
    """The primitive itself, or the one that it wraps, as JAX 0.12 wraps a call among the tangents of a reverse pass."""
    return primitive.prim if type(primitive).__name__ == "VJPNode" else primitive


def operands(equation: Any) -> list[Any]:
    """The variables and literals that such an equation reads."""
    return [tracer.val for tracer in equation.in_tracers]


def residual_equations(equation: Any) -> Iterator[Any]:
    """For an equation on tangents, the equations of the primal trace that compute its other operands."""
    for tracer in equation.in_tracers:
        value = tracer.get_const()
        if isinstance(value, DynamicJaxprTracer) and value.parent is not None:
            yield value.parent


def nonzero_tangents(graph: Any, perturbed: Sequence[bool]) -> list[bool]:
    """Which results of a closed jaxpr have a tangent, if these inputs have."""
    return list(ad.jvp_jaxpr(graph, perturbed, False)[1])


def scan_inputs(scan: Any) -> tuple[int, int]:
    """How many operands of this equation are constants, and how many after them are carried."""
    if "ft_in" not in scan.params:
        return scan.params["num_consts"], scan.params["num_carry"]
    constants, carried, _ = scan.params["ft_in"].unpack()
    return len(constants), len(carried)


def is_repeatable(effect: Any) -> bool:
    """Whether this only says that a graph uses a collective, or a mutable array of its own."""
    return isinstance(effect, core.NamedAxisEffect | core.InternalMutableArrayEffect)


def axis_names(effects: Any) -> set[Any]:
    """The axes that a graph's collectives name."""
    return {effect.name for effect in effects if isinstance(effect, core.NamedAxisEffect)}


def under_checkify(primitive: Any, run: Callable[..., Any]) -> None:
    """Have `checkify` call `run` in place of a primitive, and check nothing of it."""
    at = int(hasattr(checkify, "CheckifyContext"))  # That comes first, then the error and the kinds of check.
    checkify.error_checks[primitive] = lambda *given, **params: (given[at], run(*given[at + 2 :], **params))


def types_say_what_varies() -> bool:
    """Whether the `shard_map` around here has `check_vma`."""
    return bool(config._check_vma.value)


def devices_lowered_for(context: Any) -> int:
    axes = context.module_context.axis_context
    return int(axes.mesh.size if hasattr(axes, "mesh") else getattr(axes, "num_devices", 1))


def before_lowering_shard_map(prepare: Callable[[Any, bool], Any]) -> None:
    """Have the body of each `shard_map` lowered as ``prepare(body, check_vma)``."""
    entry = mlir._lowerings[shard_map.shard_map_p]

    def lower(context: Any, *operands: Any, jaxpr: Any, **params: Any) -> Any:
        return entry.rule(context, *operands, jaxpr=prepare(jaxpr, params["check_vma"]), **params)

    mlir.register_lowering(shard_map.shard_map_p, lower, inline=entry.inline)


class _Tokens(dispatch.RuntimeTokenSet):
    """JAX orders prints by a token that each call hands to the next, and one from a failed call fails them all."""

    failures = 0  # In the process. Each thread has tokens of its own.
    _known_failures = 0

    def get_token_input(self, eff: Any, devices: Any) -> Any:
        if self._known_failures != _Tokens.failures:
            self._known_failures = _Tokens.failures
            for effect, token in list(self.current_tokens.items()):
                try:
                    token.block_until_ready()
                except JaxRuntimeError:
                    del self.current_tokens[effect]
        return super().get_token_input(eff, devices)

    def block_until_ready(self) -> None:
        try:
            super().block_until_ready()
        finally:
            self.clear()


def note_failed_call() -> None:
    """Keep the call that is about to fail from failing those that are made afterwards. Any thread may say so."""
    _Tokens.failures += 1
    dispatch.runtime_tokens.__class__ = _Tokens


def is_transformed_ref(value: Any) -> bool:
    """Whether it is a view of a `Ref`, as ``ref.at[0]`` is."""
    return type(value) is state.TransformedRef


def trace_of(ref: Any) -> Any:
    """The trace that made this `Ref`, or the one that it is a view of. None if it is concrete."""
    ref = ref.ref if is_transformed_ref(ref) else ref
    return ref._trace if isinstance(ref, core.Tracer) else None


def written_refs(effects: Any) -> set[Any]:
    """The variables that a graph with these effects writes."""
    return {effect.input for effect in effects if isinstance(effect, state.WriteEffect | state.AccumEffect)}


def ref_writes_traced() -> int:
    """How many equations of the innermost jaxpr that is being built write a `Ref`."""
    equations = _equations_so_far() or ()
    return sum(bool(written_refs(getattr(equation, "effects", ()))) for equation in equations)


def is_in_kernel() -> bool:
    """Whether a Pallas kernel, or one of its index maps, is being traced."""
    axis_frame = getattr(sys.modules.get("jax._src.pallas.core"), "axis_frame", None)
    try:
        return axis_frame is not None and axis_frame() is not None
    except AssertionError:
        return False


def lower_in_kernels(rules: dict[Any, tuple[Callable[..., Any], bool]]) -> None:
    """Have each of Pallas's compilers lower these primitives as a function, which may have several results."""

    def compiler(name: str) -> Any:
        try:
            return importlib.import_module(f"jax._src.pallas.{name}.lowering")
        except ImportError:  # This jaxlib is built without it.
            return None

    mosaic, triton, mosaic_gpu = map(compiler, ("mosaic", "triton", "mosaic_gpu"))
    rules = {**rules, ad_util.stop_gradient_p: (lambda value: value, False)}  # Mosaic GPU has no rule for it.
    for primitive, (function, has_several) in rules.items():
        for table in mosaic.lowering_rules.values() if mosaic else ():
            table.setdefault(primitive, mosaic.lower_fun(function))
        for table in mosaic_gpu.mosaic_lowering_rules.values() if mosaic_gpu else ():
            table.setdefault(primitive, mosaic_gpu._lower_fun(function))
        if triton:
            triton.triton_lowering_rules.setdefault(primitive, triton.lower_fun(function, multiple_results=has_several))
    if triton:  # Its own rule gives a weakly typed literal the predicate's type, so that `i % 4` does not lower.
        select = triton.triton_lowering_rules[lax.select_n_p]
        triton.triton_lowering_rules[lax.select_n_p] = lambda context, *operands: select(
            context, *map(triton._ensure_ir_value, operands, context.avals_in)
        )


def with_own_refs(primitive: Any, run: Callable[..., Any]) -> None:
    """Let a primitive that is lowered as `run`, and takes no `Ref`, make some of its own."""

    def discharged(*arguments: Any, **params: Any) -> Any:
        operands = arguments[1 if hasattr(discharge, "DischargeContext") else 2 :]  # After it, or two lists of types.
        graph = discharge.discharge_state(make_jaxpr(functools.partial(run, **params))(*operands))
        return [None] * len(operands), core.jaxpr_as_fun(graph)(*operands)

    discharge.register_discharge_rule(primitive)(discharged)


def is_literal(tracer: Any) -> bool:
    return isinstance(tracer, DynamicJaxprTracer) and isinstance(tracer.val, core.Literal)
