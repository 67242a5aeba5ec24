"""The passes that can be named, and the order in which they run."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from autograph_lite.conversion import cache
from autograph_lite.converters import BUILTIN_PASSES
from autograph_lite.converters.base import Pass
from autograph_lite.errors import ConversionError
from autograph_lite.registry import Registry, is_redefinition

Factory = Callable[..., Pass]
F = TypeVar("F", bound=Factory)

BUILTIN_NAMES = tuple(builtin.name for builtin in BUILTIN_PASSES)


class PassRegistry(Registry[Factory]):
    """Factories of passes by name: a subclass of `Pass`, or a function that returns an instance."""

    _entry_point_group = "autograph_lite.passes"

    def register(self, candidate: F, name: str | None = None) -> F:
        """Add a factory. `name` defaults to its ``name``, or else its ``__name__``."""
        if not callable(candidate) or (isinstance(candidate, type) and not issubclass(candidate, Pass)):
            raise TypeError(f"a pass is registered as a subclass of Pass or a function that makes one: {candidate!r}")
        super().register(candidate, getattr(candidate, "name", None) if name is None else name)
        return candidate

    def create(self, name: str, /, **config: Any) -> Pass | None:
        """A new instance of the pass registered as `name`, or None if there is none."""
        if name not in self:
            return None
        instance = self.lookup(name)(**config)
        if not isinstance(instance, Pass):
            raise TypeError(f"the factory of the pass '{name}' returned {instance!r}, which is not a Pass")
        instance.name = name
        return instance

    def unregister(self, name: str | bytes) -> None:
        super().unregister(name)
        cache.clear()

    def _replaces(self, new: Factory, old: Factory) -> bool:
        if replaces := is_redefinition(new, old):
            cache.clear()  # It holds what the old definition made.
        return replaces


passes = PassRegistry("passes")
for _builtin in BUILTIN_PASSES:
    passes.register(_builtin)


def name_of(step: str | Pass) -> str:
    return step if isinstance(step, str) else getattr(step, "name", type(step).__name__)


def schedule(extras: Sequence[str | Pass]) -> list[Pass]:
    """The built-in passes, with each of `extras` where it asks to be. Those that ask the same keep their order."""
    order: list[Pass] = [builtin() for builtin in BUILTIN_PASSES]
    waiting = [extra if isinstance(extra, Pass) else _create(extra) for extra in extras]
    for step in waiting:
        if name_of(step) in BUILTIN_NAMES:
            raise ConversionError(f"The pass '{step.name}' is built in and always runs. Leave it out of `passes`.")
        if step.before and step.after:
            raise ConversionError(f"The pass '{name_of(step)}' sets both `before` and `after`. Set one of them.")
    order[:0] = [step for step in waiting if not (step.before or step.after)]
    waiting = [step for step in waiting if step.before or step.after]
    while waiting:
        names = [name_of(step) for step in order]
        step = next((step for step in waiting if (step.before or step.after) in names), waiting[0])
        anchor = step.before or step.after
        if anchor is None or anchor not in names:
            raise ConversionError(
                f"The pass '{name_of(step)}' is placed next to '{anchor}', which is not in the pipeline. "
                f"Choose one of: {', '.join(names)}."
            )
        place = names.index(anchor)
        if step.after:
            place = 1 + max(i for i, other in enumerate(order) if i == place or other.after == anchor)
        order.insert(place, step)
        waiting.remove(step)
    return order


def _create(name: str) -> Pass:
    if (step := passes.create(name)) is None:
        known = ", ".join(known for known in passes if known not in BUILTIN_NAMES) or "none"
        raise ConversionError(f"There is no pass named '{name}'. Register it first. Registered extra passes: {known}.")
    return step
