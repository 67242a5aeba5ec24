"""Which nested functions run only while the function around them is waiting for their result."""

from __future__ import annotations

import collections
from typing import NamedTuple

import gast

from autograph_lite.analysis import scopes
from autograph_lite.syntax.nodes import Node, walk


def direct_helpers(function: Node) -> dict[str, Node]:
    """The nested defs whose names are only ever called, by `function` itself or by one of these."""
    statements = scopes.own_statements(scopes.body_of(function))
    helpers = {node.name: node for node in statements if type(node) is gast.FunctionDef and _is_ordinary(node)}
    if not helpers:
        return helpers
    mentions = collections.Counter[str]()
    for node in walk(function):
        if isinstance(node, (gast.Global, gast.Nonlocal)):
            mentions.update(node.names)
        else:
            mentions.update([node.id] if type(node) is gast.Name else scopes.names_bound_by(node))
    calls = {caller: _called_at_once(caller) for caller in (function, *helpers.values())}
    counts = collections.Counter(name for names in calls.values() for name in names)
    suspects = list(helpers)
    while suspects:
        name = suspects.pop()
        if name in helpers and mentions[name] != 1 + counts[name]:
            escaped = calls[helpers.pop(name)]  # It may now run at any time, and so may what it calls.
            counts.subtract(escaped)
            suspects += escaped
    return helpers


class Reads(NamedTuple):
    """Which variables of the function around it a direct helper reads."""

    at_once: set[str]  # While it is being called, also through the helpers that it calls.
    later: set[str]  # At any time, through the closures that it makes.


def helper_reads(function: Node) -> dict[str, Reads]:
    helpers = direct_helpers(function)
    free = {name: set(scopes.free_names(node)) for name, node in helpers.items()}
    found = {}
    for name, node in helpers.items():
        called = [name]
        for each in called:  # The list grows.
            called += free[each] & free.keys() - set(called)
        closures = (part for part in scopes.own_nodes(node.body) if isinstance(part, scopes.CLOSURES))
        later = {part.id for closure in closures for part in walk(closure) if type(part) is gast.Name}
        found[name] = Reads(set().union(*map(free.__getitem__, called)), later & free[name] | scopes.read_lazily(node))
    return found


def _is_ordinary(definition: Node) -> bool:
    return not definition.decorator_list and not scopes.suspends(definition.body)


def _called_at_once(function: Node) -> list[str]:
    nodes = scopes.own_nodes(scopes.body_of(function))
    lazy = set(scopes.own_nodes(node for node in nodes if type(node) is gast.GeneratorExp))
    calls = [node for node in nodes if type(node) is gast.Call and node not in lazy]
    return [call.func.id for call in calls if type(call.func) is gast.Name]
