"""Rewording a message so that it shows none of the variables that the passes have added."""

from __future__ import annotations

import re
from collections.abc import Iterable
from types import CodeType

from autograph_lite.conversion.marks import generated_name, original_code
from autograph_lite.syntax.compiling import all_code

# A quoted variable, or a phrase that stands for a value with no name, and then the path to a part of it.
_QUOTED = re.compile(r"`(?:((?:the|an?) [a-z ]+)|([^\W\d]\w*))([.\[<][^`]*)?`")
_MEANINGS = {
    "break_": "the loop's exit condition",
    "captured": "the value that a pattern captures",
    "continue_": "the loop's `continue` condition",
    "pending_value": "the returned value",
    "return_value": "the returned value",
    "returned": "the function's exit condition",
    "subject": "the subject of the `match`",
    "yielded": "the yielded value",
}


def in_user_terms(text: str, running: Iterable[CodeType]) -> str:
    """`text`, with words for each generated variable that it quotes. `running` is the converted code on the stack."""
    if not _QUOTED.search(text):
        return text
    codes = set(running)
    originals = [original_code(code) for code in codes if original_code(code) is not code]
    written = {name for code in originals for part in all_code(code) for name in (*_variables(part), *part.co_names)}
    # Emitted source has no original, so there a variable counts as generated only if it holds a result.
    linked = [code for code in codes if generated_name(code) or original_code(code) is not code]
    added = {name for code in linked for name in _variables(code)}

    def reworded(match: re.Match[str]) -> str:
        phrase, name, path = match.groups()
        if name:
            root = re.sub(r"_\d+$", "", name)
            if name in written or not (name in added or root == "return_value"):
                return match[0]
            if root in written and root not in _MEANINGS:  # A comprehension's variable, under a name of its own.
                return f"`{root}{path or ''}`"
            phrase = _MEANINGS.get(root, "an intermediate value")
        if path:
            return f"`{path}` of {phrase}"
        return phrase if match.start() else phrase[0].upper() + phrase[1:]

    return _QUOTED.sub(reworded, text)


def _variables(code: CodeType) -> tuple[str, ...]:
    return code.co_varnames + code.co_cellvars + code.co_freevars
