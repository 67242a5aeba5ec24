"""What a function's bytecode shows of the state that it can reach. Each answer covers the functions inside it too."""

from __future__ import annotations

import dis
import weakref
from types import CodeType
from typing import NamedTuple

_IMPORT = dis.opmap["IMPORT_NAME"]
_ASSIGNMENTS = frozenset({"STORE_DEREF", "DELETE_DEREF", "STORE_GLOBAL", "DELETE_GLOBAL"})


class Import(NamedTuple):
    name: str
    level: int  # The number of leading dots.
    members: tuple[str, ...]

    def module_names(self, package: str) -> list[str]:
        """The modules that this statement may bind, or take names from, in a module of `package`."""
        base = package.rsplit(".", self.level - 1)[0] if self.level else ""
        full = ".".join(filter(None, (base, self.name)))
        return [full, *(f"{full}.{member}" for member in self.members), *([] if self.members else full.split(".")[:1])]


class CodeFacts(NamedTuple):
    names: tuple[str, ...]  # The globals and attributes that it mentions.
    imports: tuple[Import, ...]


_facts: weakref.WeakKeyDictionary[CodeType, CodeFacts] = weakref.WeakKeyDictionary()


def facts_about(code: CodeType) -> CodeFacts:
    facts = _facts.get(code)
    if facts is None:
        inner = [facts_about(part) for part in code.co_consts if type(part) is CodeType]
        names = dict.fromkeys([*code.co_names, *(name for part in inner for name in part.names)])
        imports = dict.fromkeys([*_own_imports(code), *(each for part in inner for each in part.imports)])
        facts = _facts[code] = CodeFacts(tuple(names), tuple(imports))
    return facts


def _own_imports(code: CodeType) -> list[Import]:
    if _IMPORT not in code.co_code[::2]:
        return []
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    return [
        Import(step.argval, level.argval, members.argval or ())
        for level, members, step in zip(steps, steps[1:], steps[2:], strict=False)
        if step.opcode == _IMPORT
    ]


def assigned_names(code: CodeType) -> set[str]:
    """The globals and the closure variables that it assigns."""
    own = {step.argval for step in dis.get_instructions(code) if step.opname in _ASSIGNMENTS}
    return own.union(*(assigned_names(part) for part in code.co_consts if type(part) is CodeType))
