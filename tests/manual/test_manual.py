"""The code samples of the manual run, each page as one script.

A ```python block that is followed by an ```error block must raise that error; `...` in it matches any text.
"""

import importlib.util
import re
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SAMPLE = re.compile(r"^```python\n(.*?)^```\n(?:\n```error\n(.*?)^```\n)?", re.DOTALL | re.MULTILINE)
EXPECTING = """
try:
{code}
except Exception as error:
    text = " ".join(f"{{type(error).__name__}}: {{error}}".split())
    assert __import__("re").search({pattern!r}, text), text
else:
    raise SystemExit("No error from:\\n" + {code!r})
"""


def script_of(page):
    parts = []
    for code, error in SAMPLE.findall(page.read_text(encoding="utf-8")):
        pattern = ".*".join(map(re.escape, " ".join(error.split()).split("...")))
        parts.append(EXPECTING.format(code=textwrap.indent(code, "    "), pattern=pattern) if error else code)
    return "\n\n".join(parts)


@pytest.mark.long
@pytest.mark.parametrize("page", [page for page in PAGES if script_of(page)], ids=lambda page: page.name)
def test_samples_run(page, run_python, tmp_path):
    script = script_of(page)
    for module in re.findall(r"^import (jax|torch|tensorflow|sympy)\b", script, re.MULTILINE):
        if not importlib.util.find_spec(module):
            pytest.skip(f"{module} is not installed")
    (tmp_path / "page.py").write_text(script, encoding="utf-8")
    run_python("page.py")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    text = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", text)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []
