"""A report as text and as HTML."""

from __future__ import annotations

from html import escape

from autograph_lite.runtime.explain.listing import Section

_EMPTY = "No branch or loop of converted code ran. A framework that has cached a trace does not run the code again."
# Translucent, under text of the page's own colour, so that they suit light and dark notebooks alike.
_COLOURS = {
    "python": "128,128,128",
    "skipped": "128,128,128",
    "unrolled": "230,150,0",
    "staged": "0,160,110",
    "failed": "225,50,50",
}


def as_text(sections: list[Section]) -> str:
    blocks = []
    for title, lines in sections:
        width, rows = len(str(lines[-1].number)), [title]
        for number, source, remarks in lines:
            rows.append(f"  {number:>{width}} | {source}".rstrip())
            rows += [f"  {'':{width}} | {' ' * column}^ {remark.text}" for column, remark in remarks]
        blocks.append("\n".join(rows))
    return "\n\n".join(blocks) or _EMPTY


def as_html(sections: list[Section]) -> str:
    parts = []
    for title, lines in sections:
        gutter = len(str(lines[-1].number)) + 2
        parts.append(f'<div style="font-weight:bold;margin:1em 0 .3em;overflow-wrap:anywhere">{escape(title)}</div>')
        for number, source, remarks in lines:
            style = f"display:inline-block;width:{gutter}ch;opacity:.55;user-select:none"
            parts.append(f'<div style="white-space:pre"><span style="{style}">{number}</span>{escape(source)}</div>')
            for column, (kind, text) in remarks:
                style = (
                    f"width:fit-content;margin:2px 0 2px {gutter + column}ch;padding:0 1ch;"
                    f"border-left:3px solid rgb({_COLOURS[kind]});background:rgba({_COLOURS[kind]},.18)"
                )
                parts.append(f'<div style="{style}">{escape(text)}</div>')
    body = "\n".join(parts) or _EMPTY
    return f'<div style="font-family:monospace;line-height:1.45;text-align:left;overflow-x:auto">\n{body}\n</div>'
