"""Laying the notes out beside the source of the functions that they are about."""

from __future__ import annotations

import collections
import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

from autograph_lite.runtime.explain.constructs import STATEMENTS, Construct, SourceFile
from autograph_lite.runtime.explain.wording import NOT_REACHED, Remark, remarks
from autograph_lite.runtime.staging.journal import Note

_Notes = dict[Note, int]


class Line(NamedTuple):
    number: int
    source: str
    remarks: list[tuple[int, Remark]]  # Each with the column that it points at.


class Section(NamedTuple):
    title: str
    lines: list[Line]


def sections(notes: _Notes) -> list[Section]:
    """One section for each function that has a note, in the order of the source."""
    files: dict[tuple[str, str], _Notes] = collections.defaultdict(dict)
    for note, count in notes.items():
        files[note.site.filename, note.site.text][note] = count
    return [section for (name, text), found in files.items() for section in _of_file(SourceFile(name, text), found)]


def _of_file(source: SourceFile, notes: _Notes) -> list[Section]:
    if not all(source.has_code_at(note.site) for note in notes):
        return _without_source(source.filename, notes)
    found: dict[Construct, _Notes] = collections.defaultdict(collections.Counter)
    for note, count in notes.items():
        if construct := source.construct_at(note.site):
            found[construct][_with_arms_state(note, notes)] += count
    said = {
        construct: remarks(own, functools.partial(source.is_users, function=construct.function))
        for construct, own in found.items()
    }
    functions = {construct.function for construct in said if said[construct]}
    by_line: dict[int, list[tuple[int, Remark]]] = collections.defaultdict(list)
    choices = list(_choices(source, notes))
    functions.update(function for function, _ in choices)
    for construct in source.constructs:
        node = construct.node
        if construct.function in functions:
            column = len(source.lines[node.lineno - 1].encode()[: node.col_offset].decode().expandtabs())
            unreached = [NOT_REACHED] if isinstance(node, STATEMENTS) else []
            by_line[node.lineno] += [(column, remark) for remark in said.get(construct, unreached)]
    for _, note in choices:
        text = source.lines[note.site.line - 1].expandtabs()
        by_line[note.site.line].append((len(text) - len(text.lstrip()), Remark("staged", note.choice)))
    shown: list[Section] = []
    for function in sorted(functions, key=lambda function: (function.lineno, -function.end_lineno)):
        if not shown or shown[-1].lines[-1].number < function.end_lineno:
            shown.append(_of_function(source, function, by_line))
    return shown


def _choices(source: SourceFile, notes: _Notes) -> Iterator[tuple[Any, Note]]:
    """The choices, each with its function, without those about variables that the user did not write."""
    for note in notes:
        if note.choice and (function := source.function_at(note.site.line)):
            roots = [label.partition(".")[0] for label in note.variables]
            if all(source.is_users(root, function) for root in roots if root.isidentifier()):
                yield function, note


def _with_arms_state(note: Note, notes: _Notes) -> Note:
    """A long chain of `elif`s runs its arms in branches of its own, at the start of the chain's first line."""
    if note.staged is None or note.site.operator != "if_stmt":
        return note
    for other in notes:
        if other.staged and other.site.column == 0 and other.site.line == note.site.line:
            state = {**dict(note.staged or ()), **dict(other.staged)}
            note = note._replace(staged=tuple(state.items()), variables=note.variables + other.variables)
    return note


def _of_function(source: SourceFile, function: Any, by_line: dict[int, list[tuple[int, Remark]]]) -> Section:
    texts = [line.expandtabs().rstrip() for line in source.lines[function.lineno - 1 : function.end_lineno]]
    margin = min(len(text) - len(text.lstrip()) for text in texts if text)
    lines = []
    for number, text in enumerate(texts, function.lineno):
        placed = [(column - margin, remark) for column, remark in by_line[number]]
        lines.append(Line(number, text[margin:], sorted(placed, key=lambda pair: pair[0])))
    return Section(f"{source.filename}:{function.lineno}, in {getattr(function, 'name', '<lambda>')}", lines)


def _without_source(filename: str, notes: _Notes) -> list[Section]:
    by_site: dict[Any, _Notes] = collections.defaultdict(dict)
    for note, count in notes.items():
        if note.site.operator not in ("guard", "static", "iterable", "choice") and note.site.column != 0:
            by_site[note.site][note] = count
    sites = sorted(by_site, key=lambda site: site.line)
    lines = [Line(site.line, "", [(0, remark) for remark in remarks(by_site[site], None)]) for site in sites]
    lines = [line for line in lines if line.remarks]
    return [Section(f"{filename}, whose source is missing or has changed", lines)] if lines else []
