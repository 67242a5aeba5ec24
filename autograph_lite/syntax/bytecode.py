"""Comparing code that is running with code that was compiled from today's text."""

from __future__ import annotations

import dis
from collections.abc import Hashable
from types import CodeType

from autograph_lite.syntax.compiling import all_code

_NAMING_OPCODES = {*dis.hasconst, *dis.hasname, *dis.haslocal, *dis.hasfree}
_OPERATORS = ("BINARY_OP", "COMPARE_OP", "IS_OP", "CONTAINS_OP", "UNARY_")
_VARIADIC_FLAGS = 0x04 | 0x08


def fingerprint(value: object) -> Hashable:
    """Equal for two code objects that differ at most in the line where they start. Also takes their constants."""
    if isinstance(value, CodeType):
        parameters = value.co_argcount, value.co_posonlyargcount, value.co_kwonlyargcount
        names = value.co_names, value.co_varnames, value.co_cellvars, value.co_freevars
        instructions = value.co_code, value.co_exceptiontable, value.co_linetable
        return parameters, value.co_flags & _VARIADIC_FLAGS, names, instructions, fingerprint(value.co_consts)
    if isinstance(value, tuple):
        return tuple(map(fingerprint, value))
    if isinstance(value, frozenset):
        return frozenset(map(fingerprint, value))
    # Equality would confuse 0.0 with -0.0, and tell a NaN from itself.
    return type(value), repr(value) if isinstance(value, float | complex | slice) else value


def facts(code: CodeType) -> set[tuple[dis.Positions | None, Hashable]]:
    """Each name, constant and operator in `code`, with its position. They survive code being added around them."""
    found: set[tuple[dis.Positions | None, Hashable]] = set()
    for part in all_code(code):
        for step in dis.get_instructions(part):
            if step.positions is None or step.positions.lineno is None:
                continue
            found.add((step.positions, None))
            if step.opname.startswith(_OPERATORS):
                found.add((step.positions, (step.opname, step.argrepr or step.arg)))
            elif step.opcode in _NAMING_OPCODES and not isinstance(step.argval, CodeType):
                # From Python 3.13, one instruction can name two variables, at the position of the first.
                is_pair = step.opcode in dis.haslocal and isinstance(step.argval, tuple)
                found.add((step.positions, fingerprint(step.argval[0] if is_pair else step.argval)))
    return found


def only_adds_to(live: CodeType, plain: CodeType) -> bool:
    """Whether `live` is `plain` with instructions added, as a type-checking hook leaves it."""
    own, all_facts = facts(plain), facts(live)
    own_lines, all_lines = ({place.lineno or 0 for place, _ in each if place} for each in (own, all_facts))
    body_starts = min(own_lines - {plain.co_firstlineno}, default=plain.co_firstlineno)
    # Instructions on a line of the body that has none today are those of a deleted statement.
    return own <= all_facts and all(line < body_starts for line in all_lines - own_lines)
