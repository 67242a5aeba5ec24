"""The text of a check."""

from __future__ import annotations

import re


def as_literal(text: str) -> str:
    """Inductor puts a message as it is between quotes in C++, and that between triple quotes in Python."""
    escaped = text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n").replace("'''", "\\'" * 3)
    return re.sub("[\0-\x1f]", lambda match: f"\\{ord(match[0]):03o}", escaped)
