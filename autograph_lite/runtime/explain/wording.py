"""The notes of one construct, in words."""

from __future__ import annotations

import collections
import re
from collections.abc import Callable
from typing import NamedTuple

from autograph_lite.runtime.staging.journal import Note

_LOOPS = ("for_stmt", "while_stmt")
_NATIVE = ("static", "iterable")


class Remark(NamedTuple):
    kind: str  # "python", "unrolled", "staged", "failed" or "skipped"
    text: str


NOT_REACHED = Remark("skipped", "not reached")


def remarks(notes: dict[Note, int], is_users: Callable[[str], bool] | None) -> list[Remark]:
    """One remark for each way in which the construct ran. Without `is_users`, no variable can be vouched for."""
    alike: dict[tuple[object, ...], collections.Counter[Note]] = collections.defaultdict(collections.Counter)
    for note, count in notes.items():
        if note.staged is not None:
            note = note._replace(staged=_shown(note, is_users) if is_users else ())
        elif note.site.operator == "reduce":
            continue  # A call like any other, unless it has become a loop of the graph.
        alike[_kind(note), note.staged, note.length, note.stops, note.error, note.emitted][note] += count
    return [_remark(group) for group in alike.values()]


def _kind(note: Note) -> str:
    if note.staged is not None:
        return "staged"
    return "unrolled" if note.under_trace and note.site.operator in _LOOPS else "python"


def _shown(note: Note, is_users: Callable[[str], bool]) -> tuple[tuple[str, str], ...]:
    """The staged state, without the variables that the passes added."""
    shown = []
    for label, of in note.staged if note.staged and note.site.operator != "reduce" else ():
        root = re.split(r"[.\[<]", label)[0]
        # A nested function sees the flags that say whether the variables around it are bound.
        if is_users(root) or not (root in note.variables or re.search(r"_bound(_\d+)?$", root)):
            shown.append((label, of))
        elif re.fullmatch(r"return_value(_\d+)?", root):
            shown.append(("the returned value" + label.removeprefix(root), of))
    return tuple(shown)


def _remark(group: collections.Counter[Note]) -> Remark:
    note = next(iter(group))
    kind, operator = _kind(note), note.site.operator
    iterations = min(each.iterations for each in group), max(each.iterations for each in group)
    if kind == "staged":
        text = _staged(note)
        text = f"unrolled {_counted(*iterations, 'time')}, then {text}" if iterations[1] else text
    elif kind == "unrolled":
        text = f"unrolled {_counted(*iterations, 'time')}"
    else:
        text = f"ran in Python, {_counted(*iterations, 'iteration')}" if operator in _LOOPS else "ran in Python"
    text += f"; {note.emitted}" if note.emitted else ""
    if note.error:
        so_far = f"{text}, until " if iterations[1] else ""
        kind, text = "failed", f"{so_far}{note.error} was raised"
    # The test of a native `while` runs once an iteration, so its count is not how often the loop was reached.
    if group.total() > 1 and operator not in _NATIVE:
        text += f" (reached {group.total()} times)"
    return Remark(kind, text)


def _staged(note: Note) -> str:
    if note.site.operator in ("if_stmt", "if_exp"):
        text = "staged as a branch"
    elif note.length is None:
        text = "staged as a loop"
    else:
        text = f"staged as a loop of {'up to ' * note.stops}{_counted(note.length, note.length, 'iteration')}"
    return text + (", carrying " + ", ".join(f"{label}: {of}" for label, of in note.staged) if note.staged else "")


def _counted(fewest: int, most: int, noun: str) -> str:
    return f"{fewest} to {most} {noun}s" if fewest != most else f"{most} {noun}{'s' * (most != 1)}"
