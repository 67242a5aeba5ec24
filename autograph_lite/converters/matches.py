"""A `match` is a chain of `if`s, whose comparisons can then be staged.

Python still takes sequences, mappings and objects apart, one level at a time, in a small generated function.
"""

from __future__ import annotations

import gast

from autograph_lite.analysis import scopes
from autograph_lite.converters.rewriter import Rewriter
from autograph_lite.syntax import templates
from autograph_lite.syntax.nodes import Node, clone, place

_TAKE_APART = """
def take_apart(whole):
    match whole:
        case _:
            return [parts]
    return None
"""


class Matches(Rewriter):
    """Turn `match` into a chain of `if`s."""

    name = "matches"
    statements_only = True

    def visit_Match(self, node: Node) -> Node:
        self.descend(node)
        if not self.can_restructure:
            return node
        subject = self.context.fresh("subject")
        setup = self.statements("subject = value", node, subject=subject, value=node.subject)
        arms = [(self._condition(case, subject, setup), case.body) for case in node.cases]
        chain: list[Node] = []
        for condition, body in reversed(arms):
            chain = [place(gast.If(condition, body, chain), condition)] if condition else body
        return setup + chain

    def _condition(self, case: Node, subject: str, setup: list[Node]) -> Node | None:
        pattern = case.pattern
        # Python binds the names only once the whole pattern has matched.
        held = {name: self.context.fresh("captured") for name in sorted(scopes.bound_names([pattern]))}
        tests = self._tests(pattern, templates.name(subject, pattern), held, setup)
        tests += [self._bind(name, templates.name(value, pattern)) for name, value in held.items()]
        tests += [case.guard] if case.guard else []
        return _joined(gast.And, tests, pattern) if tests else None

    def _bind(self, name: str, value: Node) -> Node:
        return self.expression("[name := value]", value, name=name, value=value)

    def _tests(self, pattern: Node, value: Node, held: dict[str, str], setup: list[Node]) -> list[Node]:
        """Conditions that all hold if `value` matches. `value` is cheap to evaluate again."""
        if isinstance(pattern, gast.MatchValue):
            return [self.expression("ag.compare(a, '==', b)", pattern, a=clone(value), b=pattern.value)]
        if isinstance(pattern, gast.MatchSingleton):
            singleton = templates.constant(pattern.value, pattern)
            return [self.expression("ag.compare(a, 'is', b)", pattern, a=clone(value), b=singleton)]
        if isinstance(pattern, gast.MatchOr):
            choices = [self._tests(choice, value, held, setup) for choice in pattern.patterns]
            return [_joined(gast.Or, [_joined(gast.And, tests, pattern) for tests in choices], pattern)]
        if isinstance(pattern, gast.MatchAs):
            tests = self._tests(pattern.pattern, value, held, setup) if pattern.pattern else []
            return [*tests, self._bind(held[pattern.name], clone(value))] if pattern.name else tests
        if _is_number_class(pattern):
            test = self.expression("ag.isinstance_(a, kind)", pattern, a=clone(value), kind=pattern.cls)
            return [test, *(test for part in pattern.patterns for test in self._tests(part, value, held, setup))]
        return self._structure(pattern, value, held, setup)

    def _structure(self, pattern: Node, value: Node, held: dict[str, str], setup: list[Node]) -> list[Node]:
        inner: dict[str, Node] = {}

        def capture(part: Node) -> Node:
            if isinstance(part, (gast.MatchAs, gast.MatchStar)) and part.name is None:
                return part
            name = self.context.fresh("part")
            starred = isinstance(part, gast.MatchStar)
            inner[name] = place(gast.MatchAs(None, part.name), part) if starred else part
            return place(gast.MatchStar(name) if starred else gast.MatchAs(None, name), part)

        pattern.patterns = [capture(part) for part in pattern.patterns]
        if isinstance(pattern, gast.MatchClass):
            pattern.kwd_patterns = [capture(part) for part in pattern.kwd_patterns]
        elif isinstance(pattern, gast.MatchMapping) and pattern.rest:
            pattern.rest = capture(place(gast.MatchAs(None, pattern.rest), pattern)).name
        take_apart, whole, parts = map(self.context.fresh, ("take_apart", "whole", "parts"))
        names = [templates.name(name, pattern) for name in inner]
        setup += self.statements(_TAKE_APART, pattern, take_apart=take_apart, whole=whole, parts=names)
        setup[-1].body[0].cases[0].pattern = pattern
        self.context.reads_frame[setup[-1]] = True  # Its `match` must stay as it is.
        template = "ag.compare(parts := ag.matched(take_apart, value), 'is not', None)"
        tests = [self.expression(template, pattern, parts=parts, take_apart=take_apart, value=clone(value))]
        for index, part in enumerate(inner.values()):
            tests += self._tests(part, self.expression(f"parts[{index}]", part, parts=parts), held, setup)
        return tests


def _is_number_class(pattern: Node) -> bool:
    """Whether this is ``int()``, ``float(x)`` or the like, which a traced number may stand for."""
    is_named = isinstance(pattern, gast.MatchClass) and getattr(pattern.cls, "id", None) in ("bool", "int", "float")
    return is_named and len(pattern.patterns) <= 1 and not pattern.kwd_patterns


def _joined(operator: type, tests: list[Node], anchor: Node) -> Node:
    if len(tests) > 1:
        return place(gast.BoolOp(operator(), tests), anchor)
    return tests[0] if tests else templates.constant(True, anchor)
