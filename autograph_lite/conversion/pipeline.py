"""Running the passes over a tree."""

from __future__ import annotations

import inspect
import time
from collections.abc import Sequence

import gast

from autograph_lite.conversion.pass_registry import BUILTIN_NAMES, name_of, schedule
from autograph_lite.converters.base import Pass, PipelineContext
from autograph_lite.errors import AutoGraphError, ConversionError, Location, message
from autograph_lite.options import Options, Variant
from autograph_lite.syntax.compiling import in_shells
from autograph_lite.syntax.nodes import Node, clone
from autograph_lite.syntax.parsing import compile_quietly, measure, to_ast, to_gast


def run_passes(
    tree: Node,
    context: PipelineContext,
    options: Options,
    location: Location,
    free_names: Sequence[str] | None = None,
    stop_after: str | None = None,
) -> Node:
    """The gast module `tree` after the passes.

    Where the tree is one function taken out of its scope, `free_names` are the variables that it closes over.
    """
    steps = steps_until(options.passes, stop_after)
    names = [name_of(step) for step in steps]
    if any(name not in BUILTIN_NAMES for name in names[len(names) - len(BUILTIN_NAMES) :]):
        context.variant = Variant.STAGED  # The native body would miss what a later extra pass does.
    seconds, context.for_numpy = [], options.numpy
    for step, name in zip(steps, names, strict=True):
        if context.variant is not Variant.STAGED and (name,) == BUILTIN_NAMES[:1]:
            context.user_tree = clone(tree)
        start = time.perf_counter()
        with _Blame(step, location, "raised"):
            tree = step.transform(tree, context)
        seconds.append(time.perf_counter() - start)
        if name not in BUILTIN_NAMES:
            with _Blame(step, location, "returned a broken tree:"):
                tree = _checked(tree, context, free_names)
    for step, spent in zip(steps, seconds, strict=True):
        with _Blame(step, location, "raised"):
            step.feedback(tree, context, spent)
    return tree


def steps_until(extras: Sequence[str | Pass], last: str | None) -> list[Pass]:
    """The passes in their order, up to the one named `last`, or all of them."""
    steps = schedule(extras)
    names = [name_of(step) for step in steps]
    if last is not None and last not in names:
        raise ConversionError(f"There is no pass '{last}' to stop after. Choose one of: {', '.join(names)}.")
    return steps if last is None else steps[: names.index(last) + 1]


def _checked(tree: Node, context: PipelineContext, free_names: Sequence[str] | None) -> Node:
    """A copy of what an extra pass returned, known to compile, with positions and without shared subtrees."""
    if not isinstance(tree, gast.Module):
        raise TypeError(f"expected a gast.Module, got {inspect.formatannotation(type(tree))}")
    module = to_ast(tree)
    if free_names is not None and len(module.body) != 1:
        raise ValueError("nothing beside a converted function is run, so put new statements inside the function")
    compile_quietly(module if free_names is None else in_shells(module.body, free_names, context.class_name))
    context.namer.reserve(measure(module, context.filename)[1])
    return to_gast(module, context.filename)


class _Blame:
    """Names the pass in whatever goes wrong inside."""

    def __init__(self, step: Pass, location: Location, verb: str) -> None:
        self._step, self._location, self._verb = step, location, verb

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if not isinstance(error, Exception):
            return
        name = name_of(self._step)
        is_builtin = name in BUILTIN_NAMES
        if is_builtin and isinstance(error, AutoGraphError | RecursionError):
            return
        remedy = "This is a bug in autograph_lite: please report it." if is_builtin else "Repair it, or leave it out."
        cause = f"The pass '{name}' {self._verb} {type(error).__name__}: {error}"
        raise ConversionError(message(self._location, cause, remedy)) from error
