"""Checks and prints. They are TensorFlow's own operations, so that a SavedModel runs them without Python."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from autograph_lite.conversion.frames import refusal
from autograph_lite.frameworks.backend import Check
from autograph_lite.frameworks.tensorflow import lanes, private, pruning, text
from autograph_lite.frameworks.tensorflow.types import as_dtype, unwrapped

_ORDERED = "_autograph_lite_ordered"  # On a graph: its operations that check or print, or hold one that does.
_PRINTS = "_autograph_lite_prints"
_NOT_FOR_XLA = "XLA_would_drop_this_check__convert_with_checks_False"


def check(code: Any, checks: list[Check]) -> None:
    if private.under_xla():
        raise refusal(
            f"Under jit_compile=True, XLA would drop the check for {_describe(checks[0], None)}",
            "Convert with checks=False to leave the checks out, or do without jit_compile.",
        )
    for each in checks:
        _fail_if(code == each.code if type(code) is int else tf.equal(unwrapped(code), each.code), each)


def _describe(check: Check, values: Sequence[Any] | None) -> str:
    error = check.error(values)
    return f"{type(error).__name__}: {error}"


def _fail_if(fails: Any, check: Check) -> None:
    def emit() -> Any:
        message = text.rendered(lambda values: _describe(check, values), check.values)
        return _assertion(False, message)

    if check.values or fails is True:
        _only_if(fails, emit)  # A message that shows values is made only once the check has failed.
    else:
        assert_(tf.logical_not(fails), _describe(check, None))


def assert_(holds: Any, message: Any) -> None:
    _keep_order(_assertion(holds, message))


def _assertion(holds: Any, message: Any) -> Any:
    op = tf.raw_ops.Assert(condition=holds, data=[message])
    return lanes.with_rule(op, lambda *batch: _assertion(*lanes.first_failure(*batch)))


def print_(enabled: Any, values: list[Any], show: Callable[[Sequence[Any] | None], str], file: Any) -> None:
    if private.under_xla():
        raise refusal("XLA cannot print, and this is under jit_compile=True", "Return the values, and print outside.")
    if file not in (None, sys.stdout, sys.stderr):
        raise refusal("A TensorFlow graph cannot write to a Python file", "Print to sys.stdout or sys.stderr.")
    stream = "stderr" if file is sys.stderr else "stdout"
    maps = sum(map(private.mapped_graphs().count, private.function_graphs()))
    _only_if(enabled, lambda: _printing(text.rendered(show, values), stream, maps))


def _printing(lines: Any, stream: str, maps: int) -> Any:
    if maps:
        # What a map has traced stays in the graph beside what it makes of that, and runs for the first item.
        op = tf.raw_ops.Assert(condition=True, data=[lines])
        setattr(op, _PRINTS, True)
    else:
        op = tf.raw_ops.PrintV2(input=lines, output_stream=stream, end="")
    return lanes.with_rule(op, lambda *batch: _printing(tf.strings.reduce_join(batch[-1], 0), stream, max(maps - 1, 0)))


def _only_if(condition: Any, emit: Callable[[], Any]) -> None:
    if condition is True:
        _keep_order(emit())
        return
    condition = as_dtype(condition, tf.bool)
    arms = private.OpenGraph("branch"), private.OpenGraph("branch")
    with arms[0].graph.as_default():
        emit()
    for arm in arms:
        arm.close([], [condition])
    (result,) = private.emit_if(condition, arms[0].graph, arms[1].graph)
    _keep_order(result.op.inputs[0].op)


def _keep_order(op: Any) -> None:
    if not hasattr(op.graph, _ORDERED) and not private.is_open(op.graph):
        # XLA ignores Assert, and may yet be given this graph as part of another. It refuses to compile an operation on
        # strings, which TFLite and TensorFlow's own optimiser delete as unused.
        with tf.control_dependencies(None):
            private.run_after(op, [tf.raw_ops.StringJoin(inputs=["", ""], name=_NOT_FOR_XLA).op])
    setattr(op.graph, _ORDERED, {*getattr(op.graph, _ORDERED, ()), op})
    pruning.keep(op)


def is_check(op: Any) -> bool:
    """Whether this Assert is one of ours, and does not stand for a print."""
    return op in getattr(op.graph, _ORDERED, ()) and not hasattr(op, _PRINTS)


def keep_order_if_any(op: Any, graphs: list[Any]) -> None:
    """Note that `op` runs these graphs, which may check, print or assign."""
    if any(hasattr(graph, _ORDERED) for graph in graphs):
        _keep_order(op)
    else:
        pruning.keep(op)


def _resolve(op: Any, reads: Any, writes: Any) -> bool:
    """TensorFlow orders only the operations that share a resource, so one of ours counts as writing them all.

    So the assignments before a failed check take effect, and those after it do not.
    """
    ordered = getattr(op.graph, _ORDERED, None)
    if not ordered or not private.op_is_stateful(op) or (op not in ordered and (reads or writes)):
        return False
    outputs = [output for each in op.graph.get_operations() for output in each.outputs]
    # The first output stands for the one resource that TensorFlow gives to all operations that name none.
    resources = [outputs[0], *(output for output in outputs if output.dtype == tf.resource and op in ordered)]
    before = len(writes)
    writes.update(resource for resource in resources if resource.op.type != "Identity" and resource.op is not op)
    return len(writes) > before


private.register_acd_resource_resolver(_resolve)
