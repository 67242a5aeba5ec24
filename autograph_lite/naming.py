"""Names for what a conversion introduces."""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping
from typing import Any

RUNTIME_ROOT = "ag__"  # What generated code calls the runtime.


class Namer:
    """Hands out names that clash with no global, no reserved name and no earlier result."""

    __module__ = "autograph_lite"

    def __init__(self, global_namespace: Container[str], name_map: Mapping[Any, str] | None = None) -> None:
        self.global_namespace = global_namespace
        self.renamed_calls: dict[Any, str] = dict(name_map or {})
        self.generated_names: set[str] = set()
        self._reserved = set(self.renamed_calls.values())
        # For each root, the first suffix that may be free, so that a search does not start over.
        self._next_suffix: dict[str, int] = {}

    def reserve(self, names: Iterable[str]) -> None:
        """Never hand out any of `names`."""
        self._reserved.update(names)

    def compiled_function_name(self, original_name: str, live_object: Any = None, owner_type: Any = None) -> str:
        """``tf__f`` for a function ``f``. A member of the class `owner_type` keeps its name."""
        if owner_type is None:
            return self._name_for(live_object, "tf__" + original_name.strip("<>"))
        if not isinstance(owner_type, type):
            raise NotImplementedError(f"the owner of {original_name} must be a class, not {owner_type!r}")
        name = original_name if live_object is None else self.renamed_calls.setdefault(live_object, original_name)
        self.generated_names.add(name)
        return name

    def compiled_class_name(self, original_name: str, live_object: Any = None) -> str:
        """``TfC`` for a class ``C``."""
        return self._name_for(live_object, "Tf" + original_name)

    def new_symbol(self, name_root: str, reserved_locals: Container[str]) -> str:
        """`name_root`, or the first of ``name_root_1``, ``name_root_2``... that is free."""
        suffix = self._next_suffix.get(name_root, 0)
        while self._is_taken(_numbered(name_root, suffix)):
            suffix += 1
        self._next_suffix[name_root] = suffix
        # `reserved_locals` holds for this call alone, so what it skips stays available.
        while (name := _numbered(name_root, suffix)) in reserved_locals or self._is_taken(name):
            suffix += 1
        self.generated_names.add(name)
        return name

    def _name_for(self, live_object: Any, root: str) -> str:
        if live_object is None:
            return self.new_symbol(root, ())
        if live_object not in self.renamed_calls:
            self.renamed_calls[live_object] = self.new_symbol(root, ())
        return self.renamed_calls[live_object]

    def _is_taken(self, name: str) -> bool:
        return name in self.generated_names or name in self._reserved or name in self.global_namespace


def _numbered(root: str, suffix: int) -> str:
    return f"{root}_{suffix}" if suffix else root
