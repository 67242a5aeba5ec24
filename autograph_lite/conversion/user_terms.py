"""Wording a message so that it shows none of the variables that the passes or the runtime have added."""

from __future__ import annotations

import re
from collections.abc import Iterable
from types import CodeType

from autograph_lite.conversion.marks import generated_name, original_code
from autograph_lite.syntax.compiling import all_code

# A label is a variable, or a phrase for a value with no name, and then the path to a part of it.
_LABEL = r"(?:((?:the|an?) [a-z ()]+)|([^\W\d]\w*))([.\[<][^`]*)?"
_MEANINGS = {
    "break_": "the exit condition of the loop",
    "captured": "the value that a pattern captures",
    "continue_": "the condition of a continue",
    "pending_value": "the returned value",
    "return_value": "the returned value",
    "returned": "the exit condition of the function",
    "subject": "the subject of the match",
    "yielded": "the yielded value",
}


class Vocabulary:
    """The names that the running code has, by who wrote them."""

    def __init__(self, converted: Iterable[CodeType], runtime: Iterable[CodeType] = ()) -> None:
        codes = {id(code): code for code in converted}.values()
        # Emitted source has no original, so all its names are there for the user to read.
        sources = [original_code(code) for code in codes if not generated_name(code)]
        self._written = {
            name for code in sources for part in all_code(code) for name in _variables(part) + part.co_names
        }
        self._added = {name for code in codes for name in _variables(code)}
        self._added.update(name for code in runtime for name in code.co_cellvars + code.co_freevars)

    def label(self, label: str) -> str:
        """`label`, with a phrase in place of a variable that the user did not write."""
        match = re.fullmatch(_LABEL, label)
        if not (match and (name := match[2])) or name in self._written:
            return label
        root = re.sub(r"_\d+$", "", name)
        if name not in self._added and root != "return_value":  # That outlives its function, in the value's label.
            return label
        # Otherwise a written root is a comprehension's variable, under a name of its own.
        is_renamed = root in self._written and root not in ("value", *_MEANINGS)
        return (root if is_renamed else _MEANINGS.get(root, "an intermediate value")) + (match[3] or "")

    def text(self, text: str) -> str:
        """`text`, with each label that it quotes in the user's terms. A phrase needs no quotes."""

        def worded(quoted: re.Match[str]) -> str:
            label = self.label(quoted[0][1:-1])
            if not (match := re.fullmatch(_LABEL, label)) or not (phrase := match[1]):
                return f"`{label}`"
            if match[3]:
                return f"`{match[3]}` of {phrase}"
            return phrase if quoted.start() else phrase[0].upper() + phrase[1:]

        return re.sub(f"`{_LABEL}`", worded, text)


def _variables(code: CodeType) -> tuple[str, ...]:
    return code.co_varnames + code.co_cellvars + code.co_freevars
